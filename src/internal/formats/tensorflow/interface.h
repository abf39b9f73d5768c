#pragma once

#include <string>
#include <vector>

#include "graftwork/graph/model.h"

// A TensorFlow graph does not say what its inputs and outputs are.
namespace graftwork::tf {

/// A tensor to be an input. What the type leaves out is taken from the graph.
struct Input {
  Value* value = nullptr;
  ValueType type;
};

/// Makes each of `inputs` a Placeholder, in place of what computed it. They become the model's
/// inputs, followed by the other Placeholders that the outputs need.
void set_interface(Model& model, const std::vector<Input>& inputs,
                   const std::vector<Value*>& outputs);

/// The tensors that nothing uses but for training and saving, and that TensorFlow can give.
std::vector<Value*> detect_outputs(const Model& model);

/// As `graftwork::select_outputs`, for a model of either dialect. In TensorFlow's, "mark all" takes
/// what the outputs are computed from, less constants, variables and the insides of loops and
/// branches. Throws, saying why, if the model has no outputs and none are named.
std::vector<Value*> choose_outputs(const Model& model, const std::vector<std::string>& names,
                                   const std::vector<std::string>& excluded = {});

/// Gives a graph that was read back the inputs and outputs of the model that was written.
void copy_interface(const Model& from, Model& to);

/// The signature's name for an input or an output; empty if it has none.
std::string signature_key_of(const Model& model, const Value& value);

/// The signature's name for the output at that place, where several may name one tensor.
std::optional<std::string> output_key_of(const Model& model, size_t index);

/// The key of `Model::metadata` that lists the signatures.
inline constexpr const char* kSignaturesKey = "signatures";

}  // namespace graftwork::tf
