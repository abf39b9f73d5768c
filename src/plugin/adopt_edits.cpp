#include "plugin/adopt_edits.h"

#include <algorithm>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/rewrite/pattern.h"
#include "internal/analysis/type_guard.h"
#include "internal/formats/onnx/schema.h"
#include "internal/plugin/nodes.h"

namespace graftwork::plugin {
namespace {

void erase_missing_nodes(const Edits& edits, Graph& graph) {
  const std::set<int64_t> kept(edits.origins.begin(), edits.origins.end());
  int64_t position = 0;
  for (Node& node : graph.nodes()) {
    if (!kept.contains(position++)) {
      graph.erase(node);
    }
  }
}

/// The model's value for one of the edited graph, made or changed as need be.
Value& adopt_value(const Value& edited, const Edits& edits, Graph& graph, NameSupply& names) {
  Value* value = graph.find_value(edited.name());
  const bool is_constant = edited.initializer() != nullptr;
  const bool is_now_computed = edited.producer() != nullptr;
  if (value != nullptr && value->initializer() != nullptr && is_now_computed) {
    graph.rename(*value, names.fresh(edited.name()));
    value->replace_uses_with(graph.add_value(edited.name()));
    value = graph.find_value(edited.name());
  }
  if (value == nullptr) {
    value = &graph.add_value(edited.name());
  }
  const bool is_retyped = value->is_input() && format_type(value->type) != format_type(edited.type);
  if ((!value->is_defined() || is_retyped) && edited.type.dtype != DType::Undefined &&
      !is_constant) {
    value->type = edited.type;
  }
  if (is_constant && value->initializer() == nullptr) {
    graph.set_initializer(*value, {.tensor = edited.initializer()->tensor});
  } else if (is_constant && edits.changed_constants.contains(edited.name())) {
    value->initializer()->tensor = edited.initializer()->tensor;
    value->type = value->is_input() ? value->type : ValueType();
  }
  if (edited.is_input() && !value->is_input() && !is_constant) {
    graph.mark_input(*value);
  }
  return *value;
}

void adopt_outputs(const Graph& edited, const GraphCopier& copier, Graph& graph) {
  std::map<const Value*, ValueType> declared;
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    declared.emplace(graph.outputs()[index], graph.output_type(index));
  }
  graph.clear_outputs();
  for (size_t index = 0; index < edited.outputs().size(); ++index) {
    Value& output = *copier.copy_of(edited.outputs()[index]);
    const ValueType& type = edited.output_type(index);
    const ValueType& before = declared[&output];
    const bool is_same = format_type(before) == format_type(type) || !before.other.empty();
    graph.add_output(output, is_same ? before : type);
  }
}

}  // namespace

void adopt_edits(const Edits& edits, Model& model) {
  Graph& graph = *model.graph;
  const Graph& edited = *edits.edited.graph;
  separate_initializers_from_inputs(model);
  TypeGuard guard(model);
  std::vector<Value*> used_before = graph.values();
  std::erase_if(used_before, [](const Value* value) { return value->uses().empty(); });
  erase_missing_nodes(edits, graph);

  const int64_t opset = find_opset_version(edits.edited.opsets, "").value_or(0);
  for (Opset& own : model.opsets) {
    if (is_default_domain(own.domain) && opset != 0 && opset != own.version) {
      own.version = opset;
      model.format_version = std::max(model.format_version, format_version_for(opset));
    }
  }
  PluginNodes plugin_nodes(model);
  NameSupply names(model);
  GraphCopier copier;
  copier.node_name = free_node_name;
  for (const Value* const value : edited.values()) {
    copier.bind(*value, &adopt_value(*value, edits, graph, names));
  }
  size_t index = 0;
  for (const Node& node : edited.nodes()) {
    if (edits.origins.at(index++) >= 0) {
      continue;
    }
    Node& copy = copier.copy_node(node, graph);
    const bool lacks_domain = is_default_domain(copy.op.domain);
    if (edits.plugin_operators.contains(copy.op.type) ||
        (lacks_domain && !is_standard_operator(copy.op))) {
      copy.op.domain = lacks_domain ? kPluginDomain : copy.op.domain;
      plugin_nodes.adopt(copy, nullptr);
    }
    import_domain(model, copy.op.domain);
  }
  adopt_outputs(edited, copier, graph);
  for (Value* const value : used_before) {
    if (graph.find_value(value->name()) == value && value->uses().empty() && !value->is_input() &&
        value->producer() == nullptr) {
      graph.erase(*value);
    }
  }
  guard.check();
}

}  // namespace graftwork::plugin
