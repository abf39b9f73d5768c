#include "draw/selection.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/notes.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/graph/lookup.h"

namespace graftwork::drawing {
namespace {

constexpr size_t kDeepestModule = 32;

using NodeSet = std::unordered_set<const Node*>;

bool is_constant(const Node& node) {
  return node.is("Constant") || node.is("Const") || shared_weight_of(node) != nullptr;
}

void list_nodes(const Graph& graph, const std::vector<std::string>& outer,
                std::vector<Placed>& nodes) {
  for (const Node& node : graph.nodes()) {
    std::vector<std::string> module = graph.owner() != nullptr ? outer : module_path_of(node);
    module.resize(std::min(module.size(), kDeepestModule));
    const bool is_output = node.output(0) != nullptr && is_graph_output(*node.output(0));
    if (is_output || !(is_constant(node) || tf::declares_input(node))) {
      nodes.push_back({&node, module});
    }
    for (const Attribute& attribute : node.attributes()) {
      for (const Graph* const body : attribute.all<Graph*>()) {
        const std::string owner =
            node.name().empty() && node.output(0) != nullptr ? node.output(0)->name() : node.name();
        std::vector<std::string> inner = module;
        inner.push_back(owner.substr(owner.rfind('/') + 1) + ": " + attribute.name);
        list_nodes(*body, inner, nodes);
      }
    }
  }
}

NodeSet users_of(const Value* value) {
  NodeSet users;
  for (const Use& use : value != nullptr ? value->uses() : std::span<const Use>()) {
    users.insert(use.node);
  }
  return users;
}

NodeSet find_focus(const Model& model, const std::string& name) {
  std::vector<std::string> candidates;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    if (const Node* const node = graph->find_node(name)) {
      return is_constant(*node) ? users_of(node->output(0)) : NodeSet{node};
    }
    if (const Value* const value = graph->find_value(name)) {
      const Node* const producer = value->producer();
      return producer == nullptr || is_constant(*producer) ? users_of(value) : NodeSet{producer};
    }
    for (const Node& node : graph->nodes()) {
      candidates.push_back(node.name());
    }
  }
  throw Error(ErrorCode::NotFound,
              "has no node or tensor '" + name + "'" + suggest_names(name, candidates),
              model.origin.path());
}

NodeSet neighbours_of(const Node& node, bool forwards) {
  NodeSet neighbours;
  if (!forwards) {
    for (const Value* const value : values_read_by(node)) {
      neighbours.insert(value->producer());
    }
    return neighbours;
  }
  for (const Value* const output : node.outputs()) {
    for (const Node* const user : users_of(output)) {
      neighbours.insert({user, user->graph().owner()});
    }
  }
  return neighbours;
}

/// Sources and users are followed apart, or a mask that every layer reads would bring them all in.
void spread(const NodeSet& focus, uint64_t radius, bool forwards, NodeSet& reached) {
  NodeSet seen = focus;
  std::vector<const Node*> frontier(focus.begin(), focus.end());
  for (uint64_t step = 0; step < radius && !frontier.empty(); ++step) {
    for (const Node* const node : std::exchange(frontier, {})) {
      std::ranges::copy_if(
          neighbours_of(*node, forwards), std::back_inserter(frontier),
          [&](const Node* next) { return next != nullptr && seen.insert(next).second; });
    }
  }
  reached.merge(seen);
}

}  // namespace

const Value* shared_weight_of(const Node& node) {
  const Value* const input = node.is("Identity") ? node.input(0) : nullptr;
  return input != nullptr && input->initializer() != nullptr && !input->is_input() ? input
                                                                                   : nullptr;
}

std::vector<Placed> select_nodes(const Model& model, const DrawOptions& options) {
  std::vector<Placed> nodes;
  list_nodes(*model.graph, {}, nodes);
  if (options.around.empty()) {
    return nodes;
  }
  const NodeSet focus = find_focus(model, options.around);
  NodeSet reached;
  spread(focus, options.radius, false, reached);
  spread(focus, options.radius, true, reached);
  std::erase_if(nodes, [&](const Placed& placed) { return !reached.contains(placed.node); });
  for (Placed& placed : nodes) {
    placed.is_focus = focus.contains(placed.node);
  }
  return nodes;
}

std::optional<uint64_t> depth_within(const std::vector<Placed>& nodes, size_t limit) {
  if (nodes.size() <= limit) {
    return std::nullopt;
  }
  for (size_t depth = kDeepestModule; depth > 1; --depth) {
    std::set<std::vector<std::string>> modules;
    size_t loose = 0;
    for (const Placed& placed : nodes) {
      if (placed.module.size() < depth) {
        ++loose;
      } else {
        modules.emplace(placed.module.begin(),
                        placed.module.begin() + static_cast<ptrdiff_t>(depth));
      }
    }
    if (loose + modules.size() <= limit) {
      return depth;
    }
  }
  return 1;
}

}  // namespace graftwork::drawing
