#include "internal/formats/tensorflow/nodes.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "formats/tensorflow/graph_fields.h"
#include "formats/tensorflow/operator_table.h"
#include "graftwork/graph/names.h"
#include "graftwork/graph/verify.h"
#include "internal/formats/tensorflow/functions.h"

namespace graftwork::tf {
namespace {

/// The reader names the body of each function, and not the main graph.
bool is_function_body(const Graph& graph) { return !graph.name.empty(); }

size_t port_of(const Value& value) {
  const std::span<Value* const> outputs = value.producer()->outputs();
  return std::ranges::find(outputs, &value) - outputs.begin();
}

void fill_in(Node& node, const std::vector<Value*>& inputs,
             const std::vector<Attribute>& attributes) {
  for (Value* const input : inputs) {
    node.set_input(node.inputs().size(), input);
  }
  for (const Attribute& attribute : attributes) {
    node.set_attribute(attribute);
  }
}

size_t count_outputs(const Node& node) {
  return output_types(node).value_or(std::vector<Type>()).size();
}

}  // namespace

std::vector<Node*> execution_order(const Graph& graph) {
  return topological_order(
      graph, [](const Node& node) { return plain_operator(node) == "NextIteration"; });
}

Node* source_of(const Value& value) {
  if (!value.is_input() || is_function_body(value.graph())) {
    return value.producer();
  }
  const std::string_view name = value.name();
  return value.graph().find_node(name.substr(0, name.rfind(':')));
}

bool declares_input(const Node& node) {
  return is_any_of(node, {"Placeholder", "PlaceholderV2"}) && node.output(0) == nullptr;
}

std::optional<Tensor> constant_value(const Value* value) {
  const Node* const node = value != nullptr ? value->producer() : nullptr;
  const Attribute* const attribute =
      node != nullptr && node->op.type == "Const" ? node->attribute("value") : nullptr;
  const Constant* const constant = attribute != nullptr ? attribute->get<Constant>() : nullptr;
  return constant != nullptr ? std::optional(constant->tensor) : std::nullopt;
}

Type type_of(const Value& value) {
  const Node* const source = source_of(value);
  if (source == nullptr) {
    return argument_type(value.type);
  }
  const std::vector<Type> types = output_types(*source).value_or(std::vector<Type>());
  const size_t port = value.is_input() ? 0 : port_of(value);
  return port < types.size() ? types[port] : Type::Invalid;
}

ValueType stated_type(const Value& value) {
  const Node* const node = value.producer();
  if (node == nullptr) {
    return value.type;
  }
  const Type type = base_of(type_of(value));
  if (const std::optional<Tensor> tensor = constant_value(&value)) {
    return to_value_type(type, tensor->shape());
  }
  const bool has_own_shape = is_variable(*node) || node->op.type.starts_with("Placeholder");
  const std::vector<PartialShape> shapes =
      shapes_in(*node, has_own_shape ? "shape" : "_output_shapes");
  const size_t port = port_of(value);
  return to_value_type(type, port < shapes.size() ? shapes[port] : std::nullopt);
}

std::string output_name(const Node& node, size_t port) {
  const OperatorDefinition* const definition = find_definition(node.op.type);
  if (!is_function_body(node.graph())) {
    return fmt::format("{}:{}", node.name(), port);
  }
  for (size_t index = 0; definition != nullptr && index < definition->outputs.size(); ++index) {
    const Argument& argument = definition->outputs[index];
    const size_t count =
        port_types(argument, node, *definition).value_or(std::vector<Type>()).size();
    if (port < count) {
      return fmt::format("{}:{}:{}", node.name(), argument.name, port);
    }
    port -= count;
  }
  throw Error(ErrorCode::Unsupported, "its outputs are not known", {}, describe(node));
}

Node& add_node(Graph& graph, const std::string& type, const std::string& name,
               const std::vector<Value*>& inputs, const std::vector<Attribute>& attributes,
               Node* before) {
  // A function's inputs share the names of its nodes.
  const std::string wanted = graph.find_value(name) != nullptr ? name + "/node" : name;
  Node& node = graph.add_node({.type = type}, free_node_name(wanted, graph), before);
  fill_in(node, inputs, attributes);
  for (size_t port = 0, count = count_outputs(node); port < count; ++port) {
    node.set_output(port, &graph.add_value(output_name(node, port)));
  }
  return node;
}

Node& replace_node(Node& node, const std::string& type, const std::vector<Value*>& inputs,
                   const std::vector<Attribute>& attributes) {
  Graph& graph = node.graph();
  Node& replacement = graph.add_node({.type = type}, node.name(), &node);
  fill_in(replacement, inputs, attributes);
  const size_t count = count_outputs(replacement);
  std::vector<Value*> outputs(count);
  for (size_t port = 0; port < std::min(count, node.outputs().size()); ++port) {
    outputs[port] = node.output(port);
    node.set_output(port, nullptr);
  }
  for (Node* const earlier : node.control_inputs()) {
    replacement.add_control_input(*earlier);
  }
  for (Node* const later : node.control_users()) {
    later->add_control_input(replacement);
  }
  graph.erase(node);
  for (size_t port = 0; port < count; ++port) {
    const std::string name = output_name(replacement, port);
    Value& output = outputs[port] != nullptr ? *outputs[port] : graph.add_value(name);
    graph.rename(output, name);
    replacement.set_output(port, &output);
  }
  return replacement;
}

std::vector<Attribute> constant_attributes(const Tensor& tensor, Type type) {
  return {type_attribute("dtype", type), {.name = "value", .value = Constant{.tensor = tensor}}};
}

void clear_device(Node& node) {
  if (!node.unmodelled.empty()) {
    node.unmodelled = wire::Message(node.unmodelled).bytes_except({NodeField::kDevice});
  }
  node.remove_attribute("_class");  // It ties the node to the device of another.
}

std::string device_of(const Node& node) {
  return wire::Message(node.unmodelled).text(NodeField::kDevice);
}

std::vector<Node*> nodes_needed_by(const std::vector<Node*>& roots, bool by_control) {
  std::vector<Node*> needed;
  std::unordered_set<const Node*> seen = {nullptr};
  const auto add = [&](Node* node) {
    if (seen.insert(node).second) {
      needed.push_back(node);
    }
  };
  std::ranges::for_each(roots, add);
  for (size_t visited = 0; visited < needed.size();) {
    const Node& node = *needed[visited++];
    for (const Value* const input : node.inputs()) {
      add(source_of(*input));
    }
    if (by_control) {
      std::ranges::for_each(node.control_inputs(), add);
    }
  }
  return needed;
}

void remove_unneeded(Graph& graph, std::vector<Node*> roots) {
  for (const std::span<Value* const> ports : {graph.outputs(), graph.inputs()}) {
    for (const Value* const value : ports) {
      roots.push_back(source_of(*value));
    }
  }
  const std::vector<Node*> needed = nodes_needed_by(roots);
  const std::unordered_set<const Node*> is_needed(needed.begin(), needed.end());
  for (Node& node : graph.nodes()) {
    if (!is_needed.contains(&node)) {
      graph.erase(node);
    }
  }
  for (Value* const value : graph.values()) {
    if (!value->is_defined() && value->uses().empty()) {
      graph.erase(*value);
    }
  }
}

std::vector<Node*> output_nodes(const Graph& graph) {
  std::vector<Node*> nodes;
  for (const Value* const output : graph.outputs()) {
    if (Node* const source = source_of(*output)) {
      nodes.push_back(source);
    }
  }
  return nodes;
}

}  // namespace graftwork::tf
