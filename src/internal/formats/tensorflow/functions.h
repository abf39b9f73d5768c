#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "internal/formats/tensorflow/attributes.h"

// The functions of a TensorFlow graph's library, which attributes refer to by name.
namespace graftwork::tf {

/// The functions by name. Valid until the model's list is edited.
using Library = std::map<std::string, const Function*, std::less<>>;
Library library_of(const Model& model);

/// The function that the node does nothing but call; null if there is none.
const Function* callee_of(const Node& node, const Library& library);

/// The names of the functions that the node calls or is given.
std::vector<std::string> functions_used_by(const Node& node, const Library& library);

/// The type of a function's input or output, from the `ValueType` that the body has for it.
Type argument_type(const ValueType& argument);

/// The same argument with another type.
ValueType retyped_argument(const ValueType& argument, Type type);

/// The nodes of the body that must run though no output depends on them. They may not be erased.
std::vector<Node*> control_outputs(const Function& function);
void set_control_outputs(Function& function, const std::vector<Node*>& nodes);

/// Drops what the function notes about the shapes and resources of its inputs.
void forget_input_notes(Function& function);

/// Drops the library's table of gradient functions, and the file's debug information.
void forget_training_notes(Model& model);

}  // namespace graftwork::tf
