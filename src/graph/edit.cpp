#include "graftwork/graph/edit.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "graph/uses.h"

namespace graftwork {
namespace {

void replace_with_body(Node& node, const Graph& body, GraphCopier& copier, NameSupply& names) {
  Graph& graph = node.graph();
  copier.copy_body(body, graph, &node);
  std::vector<Node*> links;
  for (size_t slot = 0; slot < std::min(node.outputs().size(), body.outputs().size()); ++slot) {
    if (Value* const output = node.outputs()[slot]) {
      node.set_output(slot, nullptr);
      links.push_back(&graph.add_node({.type = "Identity"}, {}, &node));
      links.back()->set_input(0, copier.copy_of(body.outputs()[slot]));
      links.back()->set_output(0, output);
    }
  }
  graph.erase(node);
  for (Node* const link : links) {
    bypass_node(*link, names);
  }
}

/// The counter or the condition of a body, which runtimes make in the shape that it declares.
bool controls_a_loop(const Value& value) {
  const Graph& body = value.graph();
  return body.owner() != nullptr && body.owner()->is("Loop") && body.inputs().size() >= 2 &&
         (&value == body.inputs()[0] || &value == body.inputs()[1]);
}

}  // namespace

Node* enclosing_node(Node* node, const Graph& graph) {
  while (node != nullptr && &node->graph() != &graph) {
    node = node->graph().owner();
  }
  return node;
}

std::vector<Graph*> subgraphs_of(const Node& node) {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : node.attributes()) {
    std::ranges::copy(attribute.all<Graph*>(), std::back_inserter(graphs));
  }
  return graphs;
}

std::vector<Value*> values_read_by(const Node& node) {
  std::vector<Value*> values;
  absl::flat_hash_set<const Value*> seen;
  const auto add_unless_inside = [&](const Graph* inside, std::span<Value* const> read) {
    for (Value* const value : read) {
      if (value != nullptr && &value->graph() != inside && seen.insert(value).second) {
        values.push_back(value);
      }
    }
  };
  add_unless_inside(nullptr, node.inputs());
  for (const Graph* const graph : subgraphs_of(node)) {
    for (const Node& inner : graph->nodes()) {
      add_unless_inside(graph, values_read_by(inner));
    }
    add_unless_inside(graph, graph->outputs());
  }
  return values;
}

// `Node::set_input` keeps the uses by graphs' outputs before all others.
bool is_graph_output(const Value& value) {
  return !value.uses().empty() && is_use_as_output(value.uses().front());
}

const ValueType& declared_type(const Value& value) {
  for (const Use& use : value.uses() | std::views::take_while(is_use_as_output)) {
    if (const ValueType& type = use.node->graph().output_type(use.slot); type.is_known()) {
      return type;
    }
  }
  return value.type;
}

bool is_visible_to_users_of(const Value& replacement, const Value& value) {
  return std::ranges::all_of(value.uses(), [&](const Use& use) {
    return use.node->graph().resolve(replacement.name()) == &replacement;
  });
}

size_t remove_dead_nodes(Graph& graph, const std::function<bool(const Node&)>& has_effects) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    nodes.push_back(&node);
  }
  size_t erased = 0;
  for (Node* const node : std::views::reverse(nodes)) {
    if (std::ranges::all_of(node->outputs(), is_unused) && !(has_effects && has_effects(*node))) {
      graph.erase(*node);
      ++erased;
      continue;
    }
    for (Graph* const subgraph : subgraphs_of(*node)) {
      erased += remove_dead_nodes(*subgraph, has_effects);
    }
  }
  for (Value* const value : graph.values()) {
    if (is_unused(value) && !value->is_input() && value->producer() == nullptr) {
      graph.erase(*value);
    }
  }
  return erased;
}

FunctionTable function_table(const Model& model) {
  FunctionTable table;
  for (const Function& function : model.functions) {
    table.emplace(function.id, &function);
  }
  return table;
}

FunctionTable functions_called_by(Graph& graph, const FunctionTable& functions) {
  FunctionTable called;
  std::vector<Graph*> pending = functions.empty() ? std::vector<Graph*>() : graphs_within(graph);
  while (!pending.empty()) {
    const Graph* const next = pending.back();
    pending.pop_back();
    for (const Node& node : next->nodes()) {
      const auto callee = functions.find(node.op);
      if (callee != functions.end() && called.insert(*callee).second) {
        std::ranges::copy(graphs_within(*callee->second->body), std::back_inserter(pending));
      }
    }
  }
  return called;
}

Value& redirect_uses(Value& from, Value& to,
                     const std::function<std::string(const std::string&)>& fresh_name,
                     const std::function<bool(const Use&)>& moves) {
  if (&from == &to) {
    return to;
  }
  Graph& graph = from.graph();
  std::vector<Use> uses(from.uses().begin(), from.uses().end());
  std::erase_if(uses, [&](const Use& use) { return moves && !moves(use); });
  const auto is_output = [&](const Use& use) { return use.node == &graph.results(); };
  Value* output = &to;
  if (std::ranges::any_of(uses, is_output)) {
    const bool is_named = graph.parent() == nullptr;
    const std::string name = from.name();
    if (is_named && from.is_input()) {
      throw Error(ErrorCode::InvalidArgument,
                  "is both an input and an output, so the output cannot keep its name", {},
                  describe("tensor", name));
    }
    if (&to.graph() != &graph || to.producer() == nullptr || is_graph_output(to) ||
        !is_visible_to_users_of(from, to)) {
      output = graph.append({.type = "Identity"}, {&to}, {fresh_name(name)}).output(0);
    }
    if (is_named) {
      graph.rename(from, fresh_name(name));
      graph.rename(*output, name);
    }
  }
  for (const Use& use : uses) {
    use.node->set_input(use.slot, is_output(use) ? output : &to);
  }
  return *output;
}

bool bypass_node(Node& node, const NameSupply& names, size_t slot) {
  Graph& graph = node.graph();
  Value* const source = node.input(slot);
  Value* const result = node.output(0);
  if (source == nullptr || result == nullptr || source->sparse_initializer() != nullptr) {
    return false;
  }
  const bool is_output = is_graph_output(*result);
  // An output keeps its name, which the source must be free to take.
  const bool can_take_name = is_output && &source->graph() == &graph && !source->is_input() &&
                             !is_graph_output(*source) &&
                             (graph.parent() != nullptr || names.is_unique(result->name()));
  if (!is_visible_to_users_of(*source, *result) || (is_output && !can_take_name)) {
    return false;
  }
  const std::string name = result->name();
  result->replace_uses_with(*source);
  graph.erase(node);
  if (is_output && graph.parent() == nullptr) {
    graph.rename(*source, name);
  }
  return true;
}

void inline_subgraph(Node& node, const Graph& body, NameSupply& names) {
  GraphCopier copier;
  copier.value_name = [&](const std::string& name) {
    return names.is_unique(name) ? name : names.fresh(name);
  };
  copier.node_name = free_node_name;
  replace_with_body(node, body, copier, names);
}

void inline_function(Node& call, const Function& function, NameSupply& names) {
  const std::string prefix = (call.name().empty() ? function.id.type : call.name()) + "/";
  GraphCopier copier = GraphCopier::for_call(call, function);
  copier.value_name = [&](const std::string& name) { return names.fresh(prefix + name); };
  copier.node_name = [&](const std::string& name, const Graph& graph) {
    return name.empty() ? name : free_node_name(prefix + name, graph);
  };
  replace_with_body(call, *function.body, copier, names);
}

void forget_inner_shapes(Graph& graph) {
  for (Graph* const each : graphs_within(graph)) {
    each->loose_declarations.clear();
    for (Value* const value : each->values()) {
      if ((each != &graph || !value->is_input()) && !controls_a_loop(*value)) {
        value->type.shape.reset();
      }
    }
    for (size_t index = 0; each != &graph && index < each->outputs().size(); ++index) {
      each->output_type(index).shape.reset();
    }
  }
}

}  // namespace graftwork
