#include "internal/formats/tensorflow/functions.h"

#include <fmt/format.h>

#include "formats/tensorflow/graph_fields.h"
#include "formats/tensorflow/messages.h"
#include "internal/formats/tensorflow/operators.h"

namespace graftwork::tf {

Library library_of(const Model& model) {
  Library library;
  for (const Function& function : model.functions) {
    library.emplace(function.id.type, &function);
  }
  return library;
}

const Function* callee_of(const Node& node, const Library& library) {
  const bool is_wrapped = is_any_of(node, {"PartitionedCall", "StatefulPartitionedCall"});
  const auto found =
      library.find(is_wrapped ? node.attribute_or<std::string>("f", "") : node.op.type);
  return found == library.end() ? nullptr : found->second;
}

std::vector<std::string> functions_used_by(const Node& node, const Library& library) {
  std::vector<std::string> names;
  if (library.contains(node.op.type)) {
    names.push_back(node.op.type);
  }
  for (const Attribute& attribute : node.attributes()) {
    for (std::string& name : functions_in(attribute)) {
      names.push_back(std::move(name));
    }
  }
  std::erase(names, "");
  return names;
}

Type argument_type(const ValueType& argument) {
  return static_cast<Type>(wire::Message(argument.unmodelled).integer(ArgumentField::kType));
}

ValueType retyped_argument(const ValueType& argument, Type type) {
  ValueType result = to_value_type(type, std::nullopt);
  const std::string name = wire::Message(argument.unmodelled).text(ArgumentField::kName);
  result.unmodelled = wire::delimited_field(ArgumentField::kName, name) +
                      wire::varint_field(ArgumentField::kType, static_cast<uint64_t>(type));
  return result;
}

std::vector<Node*> control_outputs(const Function& function) {
  std::vector<Node*> nodes;
  for (const wire::Message& entry :
       wire::Message(function.unmodelled).children(FunctionField::kControlResults)) {
    const std::string name = entry.text(kMapValue);
    nodes.push_back(function.body->find_node(name));
    if (nodes.back() == nullptr) {
      throw Error(ErrorCode::InvalidInput, fmt::format("its control output '{}' is no node", name),
                  {}, describe("function", function.id.type));
    }
  }
  return nodes;
}

void set_control_outputs(Function& function, const std::vector<Node*>& nodes) {
  std::string& signature = function.body->unmodelled;
  signature = wire::Message(signature).bytes_except({SignatureField::kControlOutputs});
  function.unmodelled =
      wire::Message(function.unmodelled).bytes_except({FunctionField::kControlResults});
  for (const Node* const node : nodes) {
    signature += wire::delimited_field(SignatureField::kControlOutputs, node->name());
    function.unmodelled += wire::delimited_field(FunctionField::kControlResults,
                                                 write_map_entry(node->name(), node->name()));
  }
}

void forget_input_notes(Function& function) {
  const wire::Message message(function.unmodelled);
  function.unmodelled = message.bytes_except(
      {FunctionField::kAttributes, FunctionField::kInputAttributes, FunctionField::kResourceIds});
  for (const wire::Message& entry : message.children(FunctionField::kAttributes)) {
    if (entry.text(kMapKey) != "_input_shapes") {
      function.unmodelled +=
          wire::delimited_field(FunctionField::kAttributes, entry.bytes_except());
    }
  }
}

void forget_training_notes(Model& model) {
  model.unmodelled =
      wire::Message(model.unmodelled).bytes_except({GraphField::kLibrary, GraphField::kDebugInfo});
}

}  // namespace graftwork::tf
