#pragma once

#include <set>
#include <string>
#include <vector>

#include "graftwork/formats/arrays/samples.h"
#include "graftwork/graph/names.h"
#include "graftwork/tensor/tensor_map.h"

// What renaming and merging share. Each `TextMap` holds new names by old ones.
namespace graftwork::surgery {

/// `name` itself if the map does not have it.
const std::string& new_name_of(const std::string& name, const TextMap& new_names);

Sample with_new_names(Sample sample, const TextMap& new_names);

/// Whether it is an input or an output of the model.
bool is_model_port(const Value& value);

/// Throws if the tensor goes into or comes out of a compiled engine, which knows it by its name.
void require_renamable(const Value& value);

/// Renames tensors of the main graph, all at once. Any other tensor that has one of the new names
/// or of the `wanted` ones, at any depth, makes way; those are returned.
TextMap rename_tensors(Model& model, const TextMap& new_names, NameSupply& names,
                       std::set<std::string> wanted = {});

/// The names in an expression such as "past + length", and the whole of it.
std::set<std::string> names_in_symbol(const std::string& symbol);

/// Those names, for each dimension that the model declares. It changes nothing.
std::set<std::string> dimension_names_of(Model& model);

/// Renames dimensions, all at once. A new name may be an expression, or a size in digits.
void rename_dimensions(Model& model, const TextMap& new_names);

/// `wanted` with a number after it. It joins the names that are `taken`.
std::string take_numbered_name(const std::string& wanted, std::set<std::string>& taken);

}  // namespace graftwork::surgery
