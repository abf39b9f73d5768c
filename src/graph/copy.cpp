#include "graftwork/graph/copy.h"

#include <algorithm>

namespace graftwork {

GraphCopier GraphCopier::for_call(const Node& call, const Function& function) {
  GraphCopier copier;
  copier.resolve_reference = [&](const Attribute& reference) -> std::optional<Attribute> {
    const Attribute* const given = call.attribute(reference.reference);
    const auto usual = std::ranges::find(function.defaults, reference.reference, &Attribute::name);
    if (given == nullptr && usual == function.defaults.end()) {
      return std::nullopt;
    }
    Attribute attribute = given != nullptr ? *given : *usual;
    attribute.name = reference.name;
    return attribute;
  };
  for (size_t slot = 0; slot < function.body->inputs().size(); ++slot) {
    copier.bind(*function.body->inputs()[slot], call.input(slot));
  }
  return copier;
}

Value* GraphCopier::copy_of(Value* original) const {
  const auto found = copies_.find(original);
  return found == copies_.end() ? original : found->second;
}

Value& GraphCopier::copy_value(const Value& value, Graph& into) {
  Value& copy = into.add_value(value_name ? value_name(value.name()) : value.name());
  if (value.initializer() != nullptr) {
    into.set_initializer(copy, *value.initializer());
  } else if (value.sparse_initializer() != nullptr) {
    into.set_initializer(copy, std::make_shared<SparseConstant>(*value.sparse_initializer()));
  }
  copy.type = value.type;
  copy.declaration_order = value.declaration_order;
  bind(value, &copy);
  return copy;
}

Attribute GraphCopier::copy_attribute(Attribute attribute, Graph& into) {
  const auto replace_with_copy = [&](Graph*& graph) {
    Graph& copy = into.add_subgraph();
    copy_graph(*graph, copy);
    graph = &copy;
  };
  if (auto* const graph = std::get_if<Graph*>(&attribute.value)) {
    replace_with_copy(*graph);
  } else if (auto* const graphs = std::get_if<std::vector<Graph*>>(&attribute.value)) {
    for (Graph*& each : *graphs) {
      replace_with_copy(each);
    }
  }
  return attribute;
}

Node& GraphCopier::copy_node(const Node& node, Graph& into, Node* before) {
  Node& copy =
      into.add_node(node.op, node_name ? node_name(node.name(), into) : node.name(), before);
  copy.unmodelled = node.unmodelled;
  for (Value* const input : node.inputs()) {
    copy.set_input(copy.inputs().size(), copy_of(input));
  }
  for (Value* const output : node.outputs()) {
    const bool is_new = output != nullptr && !copies_.contains(output);
    copy.set_output(copy.outputs().size(), is_new ? &copy_value(*output, into) : copy_of(output));
  }
  for (const Attribute& attribute : node.attributes()) {
    const bool resolves = resolve_reference && !attribute.reference.empty();
    if (std::optional<Attribute> own = resolves ? resolve_reference(attribute) : attribute) {
      copy.add_attribute(copy_attribute(std::move(*own), into));
    }
  }
  return copy;
}

void GraphCopier::copy_body(const Graph& graph, Graph& into, Node* before) {
  for (const Value* const value : graph.values()) {
    if (!copies_.contains(value)) {
      copy_value(*value, into);
    }
  }
  std::unordered_map<const Node*, Node*> nodes;
  for (const Node& node : graph.nodes()) {
    Node& copy = copy_node(node, into, before);
    if (!node.control_inputs().empty() || !node.control_users().empty()) {
      nodes.emplace(&node, &copy);
    }
  }
  for (const Node& node : graph.nodes()) {
    for (const Node* const earlier : node.control_inputs()) {
      nodes.at(&node)->add_control_input(*nodes.at(earlier));
    }
  }
}

void GraphCopier::copy_graph(const Graph& graph, Graph& into) {
  into.reserve(graph.node_count());
  into.name = graph.name;
  into.loose_declarations = graph.loose_declarations;
  into.unmodelled = graph.unmodelled;
  for (const Value* const value : graph.values()) {
    copy_value(*value, into);  // Also when the graph has been copied before.
  }
  copy_body(graph, into);
  for (Value* const input : graph.inputs()) {
    into.mark_input(*copy_of(input));
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    into.add_output(*copy_of(graph.outputs()[index]), graph.output_type(index));
  }
}

Function GraphCopier::copy_function(const Function& function) {
  Function copy = {.id = function.id,
                   .parameters = function.parameters,
                   .opsets = function.opsets,
                   .unmodelled = function.unmodelled};
  copy_graph(*function.body, *copy.body);
  for (const Attribute& attribute : function.defaults) {
    copy.defaults.push_back(copy_attribute(attribute, *copy.body));
  }
  return copy;
}

Model copy_model(const Model& model) {
  Model copy = {.dialect = model.dialect,
                .format_version = model.format_version,
                .opsets = model.opsets,
                .training = model.training,
                .producer_name = model.producer_name,
                .producer_version = model.producer_version,
                .doc = model.doc,
                .metadata = model.metadata,
                .unmodelled = model.unmodelled,
                .origin = model.origin,
                .start_up = model.start_up,
                .signature_keys = model.signature_keys};
  GraphCopier copier;
  copier.copy_graph(*model.graph, *copy.graph);
  for (const Function& function : model.functions) {
    copy.functions.push_back(copier.copy_function(function));
  }
  for (Training& training : copy.training) {
    for (Graph** const graph : {&training.initialization, &training.algorithm}) {
      if (const Graph* const original = *graph) {
        *graph = &copy.graph->add_subgraph();
        copier.copy_graph(*original, **graph);
      }
    }
  }
  return copy;
}

}  // namespace graftwork
