#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/wire_message.h"
#include "internal/formats/tensorflow/attributes.h"

namespace graftwork::tf {

/// One input or output of an operator, which may stand for several ports.
struct Argument {
  std::string name;
  Type type = Type::Invalid;
  std::string type_attribute;
  std::string count_attribute;
  std::string list_attribute;
  bool is_reference = false;
};

struct OperatorDefinition {
  bool is_stateful = false;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  std::vector<Attribute> defaults;  ///< Of the attributes that the arguments name.
};

/// Null if the table has none of that name.
const OperatorDefinition* find_definition(std::string_view type);

/// From an ArgDef.
Argument read_argument(const wire::Message& argument);

/// From an OpDef, as a file has for its functions and its custom operators.
OperatorDefinition read_definition(const wire::Message& definition);

/// The types of the ports that the argument stands for; nothing if the node does not say how many.
std::optional<std::vector<Type>> port_types(const Argument& argument, const Node& node,
                                            const OperatorDefinition& definition);

}  // namespace graftwork::tf
