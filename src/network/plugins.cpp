#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graftwork/graph/copy.h"
#include "graftwork/rewrite/pattern.h"
#include "internal/formats/onnx/schema.h"
#include "network/state.h"

namespace graftwork {
namespace {

using network::State;
using network::usage_error;

Layer add_plugin_layer(State& state, const PluginSpec& plugin, const Network::Variables& inputs,
                       const std::vector<ValueType>& output_types, const Function* fallback,
                       const Location& where) {
  const auto is_typed = [](const ValueType& type) { return type.dtype != DType::Undefined; };
  if (plugin.name.empty() || output_types.empty() || !std::ranges::all_of(output_types, is_typed)) {
    throw usage_error(where, "a plugin needs a name, and an output with a type");
  }
  for (const Attribute& field : plugin.fields) {
    if (field.name.empty() || !constant_of(field)) {
      throw usage_error(where,
                        fmt::format("its field '{}' must be numbers, text or a tensor", field.name),
                        describe("plugin", plugin.name));
    }
  }
  Node& node = state.builder_at(where).add_unchecked(
      {plugin.name, kPluginDomain}, state.operands(inputs, where), output_types.size());
  for (const Attribute& field : plugin.fields) {
    node.set_attribute(field);
  }
  node.set_attribute({.name = "plugin_version", .value = plugin.version});
  node.set_attribute({.name = "plugin_namespace", .value = plugin.name_space});
  state.plugin_nodes.adopt(node, fallback);
  for (size_t slot = 0; slot < output_types.size(); ++slot) {
    node.output(slot)->type = output_types[slot];
    state.types->assume(*node.output(slot), output_types[slot]);
  }
  state.builder.commit(node);
  return state.handle(&node);
}

void require_no_outside_use(const std::vector<Node*>& nodes, const Location& where) {
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  for (const Node* const node : nodes) {
    const auto is_outside = [&](const Use& use) {
      return !members.contains(enclosing_node(use.node, node->graph()));
    };
    for (const Value* const output : node->outputs()) {
      if (std::ranges::any_of(output->uses(), is_outside)) {
        throw usage_error(where, "is made by a plugin's plain form, and used outside it",
                          describe("tensor", output->name()));
      }
    }
  }
}

/// The nodes as a function with plain names, so that equal ones can be shared.
Function to_function(const State& state, const std::vector<Node*>& nodes,
                     const Network::Variables& inputs, const Network::Variables& outputs,
                     const Location& where) {
  Function function = {
      .opsets = {{.version = find_opset_version(state.model.opsets, "").value_or(1)}}};
  Graph& body = *function.body;
  size_t count = 0;
  GraphCopier copier;
  copier.value_name = [&](const std::string& /*name*/) { return fmt::format("value_{}", count++); };
  copier.node_name = [](const std::string& /*name*/, const Graph& /*graph*/) { return ""; };
  for (const Variable& input : inputs) {
    Value& port = body.add_input(copier.value_name({}), {});
    if (input.is_given()) {
      copier.bind(state.unwrap(input, where), &port);
    }
  }
  for (const Node* const node : nodes) {
    for (Value* const value : values_read_by(*node)) {
      if (copier.copy_of(value) != value) {
        continue;
      }
      if (value->initializer() == nullptr || state.parameters.contains(value->name())) {
        throw usage_error(where, "is read by a plugin's plain form, but is not among its inputs",
                          describe("tensor", value->name()));
      }
      Node& constant = body.append({.type = "Constant"}, {}, {copier.value_name({})});
      constant.add_attribute({.name = "value", .value = *value->initializer()});
      copier.bind(*value, constant.output(0));
    }
    copier.copy_node(*node, body).unmodelled.clear();
    if (!find_opset_version(function.opsets, node->op.domain)) {
      function.opsets.push_back(
          {node->op.domain, find_opset_version(state.model.opsets, node->op.domain).value_or(1)});
    }
  }
  for (const Variable& output : outputs) {
    Value* const copy = copier.copy_of(&state.unwrap(output, where));
    if (&copy->graph() != &body || copy->is_input() || is_graph_output(*copy)) {
      throw usage_error(where, "a plugin's plain form must compute each of its outputs, once");
    }
    body.add_output(*copy, {});
  }
  return function;
}

}  // namespace

Layer Network::add_plugin(const PluginSpec& plugin, const Variables& inputs,
                          const std::vector<ValueType>& output_types, Location where) {
  return add_plugin_layer(state(), plugin, inputs, output_types, nullptr, where);
}

void Network::enable_plugin(const std::string& name, bool is_enabled) {
  if (is_enabled) {
    state().enabled_plugins.insert(name);
  } else {
    state().enabled_plugins.erase(name);
  }
}

bool Network::is_plugin_enabled(const std::string& name) const {
  return state().enabled_plugins.contains(name);
}

Network::Variables Network::plugin_or(const PluginSpec& plugin, const Variables& inputs,
                                      const std::function<Variables()>& build, Location where) {
  State& own = state();
  const std::vector<Node*>& added = own.builder.added_nodes();
  const auto first = std::ssize(added);
  Variables plain = build();
  if (!is_plugin_enabled(plugin.name)) {
    return plain;
  }
  std::vector<Node*> nodes(added.begin() + first, added.end());
  std::erase_if(nodes, [&](const Node* node) {
    return node->is_erased() || &node->graph() != &own.builder.graph();
  });
  require_no_outside_use(nodes, where);
  const Function fallback = to_function(own, nodes, inputs, plain, where);
  std::vector<ValueType> types;
  for (const Variable& output : plain) {
    types.push_back(output.type());
  }
  const Layer layer = add_plugin_layer(own, plugin, inputs, types, &fallback, where);
  // The constants stay, as the caller may hold them. Unused ones are left out of the model.
  for (Node* const node : std::views::reverse(nodes)) {
    node->graph().erase(*node);
  }
  return layer.outputs();
}

}  // namespace graftwork
