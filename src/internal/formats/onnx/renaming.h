#pragma once

#include <functional>
#include <string>

#include "graftwork/graph/model.h"
#include "graftwork/tensor/tensor_map.h"

// Names in the parts of a model that the IR carries along without modelling them.
namespace graftwork {

/// The key of the metadata that holds TensorRT's optimization profiles.
inline constexpr const char* kProfilesKey = "graftwork.profiles";

/// Gives a dimension's new name, or its size in digits.
using SymbolMapping = std::function<std::string(const std::string&)>;

/// Maps each named dimension of a type, also inside a sequence, an optional or a map.
void map_symbols(ValueType& type, const SymbolMapping& mapping);

/// The same for each declaration of the model, at any depth.
void map_symbols(Model& model, const SymbolMapping& mapping);

/// Follows tensors of the main graph to their new names, in the stored profiles and in the
/// quantization annotations.
void rename_in_notes(Model& model, const TextMap& new_names);

/// Gives `into` the profiles and the quantization annotations of `from`, besides its own.
void merge_notes(const Model& from, Model& into);

}  // namespace graftwork
