#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "internal/formats/tensorflow/attributes.h"

// What TensorFlow's operators take and give, from a table of those of TensorFlow 2.19.
namespace graftwork::tf {

bool is_known_operator(std::string_view type);

bool is_any_of(const Node& node, std::initializer_list<std::string_view> types);

/// Whether the node reads or changes something beside its ports, or is random. An operator that is
/// not known may be.
bool is_stateful(const Node& node);

/// The type of each port by the node's attributes; `Invalid` where those do not tell. Nothing if
/// the operator is not known, or the number of ports is not.
std::optional<std::vector<Type>> input_types(const Node& node);
std::optional<std::vector<Type>> output_types(const Node& node);

/// The type that an attribute has, or that it has by default.
Type type_in(const Node& node, std::string_view attribute);

/// Whether the node draws random numbers, from its attributes `seed` and `seed2`.
bool is_random(const Node& node);

/// Variable, VariableV2 or VarHandleOp.
bool is_variable(const Node& node);

/// Switch, Merge, Enter, Exit, NextIteration and LoopCond, and their forms for references.
bool is_flow_control(const Node& node);

/// The operator's name less a leading "Ref", for those of `is_flow_control` and RefIdentity.
std::string_view plain_operator(const Node& node);

/// Whether the node changes the variable that it takes in that slot.
bool writes_variable(const Node& node, size_t slot);

/// A table that cannot be changed once it is filled.
bool is_fixed_table(const Node& node);

/// LookupTableImport, InitializeTable and the like.
bool fills_table(const Node& node);

}  // namespace graftwork::tf
