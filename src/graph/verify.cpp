#include "graftwork/graph/verify.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <ranges>

#include "graftwork/base/error.h"
#include "graftwork/graph/edit.h"
#include "internal/base/limits.h"
#include "internal/graph/guards.h"

namespace graftwork {
namespace {

/// For each item, the items that must come after it.
using Successors = std::vector<std::vector<size_t>>;

struct Ordering {
  std::vector<size_t> order;
  std::optional<size_t> on_a_cycle;
};

size_t find_item_on_a_cycle(const Successors& successors, const std::vector<size_t>& waiting_for) {
  // Each item left waits for another that is left, so walking back long enough ends on a cycle.
  std::vector<size_t> blocker(successors.size());
  size_t item = 0;
  for (size_t earlier = 0; earlier < successors.size(); ++earlier) {
    if (waiting_for[earlier] != 0) {
      item = earlier;
      for (const size_t later : successors[earlier]) {
        blocker[later] = earlier;
      }
    }
  }
  for (size_t step = 0; step < successors.size(); ++step) {
    item = blocker[item];
  }
  return item;
}

/// Always takes the lowest item that is ready, which leaves a sorted list as it is.
Ordering sort_items(const Successors& successors) {
  std::vector<size_t> waiting_for(successors.size());
  for (const std::vector<size_t>& items : successors) {
    for (const size_t later : items) {
      ++waiting_for[later];
    }
  }
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t item = 0; item < successors.size(); ++item) {
    if (waiting_for[item] == 0) {
      ready.push(item);
    }
  }
  Ordering result;
  while (!ready.empty()) {
    result.order.push_back(ready.top());
    ready.pop();
    for (const size_t later : successors[result.order.back()]) {
      if (--waiting_for[later] == 0) {
        ready.push(later);
      }
    }
  }
  if (result.order.size() != successors.size()) {
    result.on_a_cycle = find_item_on_a_cycle(successors, waiting_for);
  }
  return result;
}

void verify_inputs(const Node& node) {
  const Graph& graph = node.graph();
  for (const Value* const value : node.inputs()) {
    if (value == nullptr || (value->is_defined() && (&value->graph() == &graph ||
                                                     graph.resolve(value->name()) == value))) {
      continue;
    }
    const char* const fault = value->is_defined()
                                  ? "is out of scope there, or hidden by another of that name"
                                  : "is not an input, an initializer or the output of any node";
    if (&node == &graph.results()) {
      throw Error(ErrorCode::InvalidInput, fault, {}, describe("output", value->name()));
    }
    throw Error(ErrorCode::InvalidInput, fmt::format("its input '{}' {}", value->name(), fault), {},
                describe(node));
  }
}

std::map<Operator, size_t> function_indices(const Model& model) {
  std::map<Operator, size_t> indices;
  for (size_t index = 0; index < model.functions.size(); ++index) {
    indices.emplace(model.functions[index].id, index);
  }
  return indices;
}

/// What each function calls, once for each call. The main graph comes after the functions.
Successors find_callees(const Model& model, std::vector<uint64_t>* node_counts = nullptr) {
  const std::map<Operator, size_t> indices = function_indices(model);
  Successors callees(model.functions.size() + 1);
  for (size_t caller = 0; caller < callees.size(); ++caller) {
    Graph& body = caller < model.functions.size() ? *model.functions[caller].body : *model.graph;
    for (const Graph* const graph : graphs_within(body)) {
      for (const Node& node : graph->nodes()) {
        if (const auto callee = indices.find(node.op); callee != indices.end()) {
          callees[caller].push_back(callee->second);
        }
      }
      if (node_counts != nullptr) {
        node_counts->at(caller) += graph->node_count();
      }
    }
  }
  return callees;
}

void verify_functions(const Model& model) {
  const auto fault = [&](size_t index, const char* cause) {
    const std::string name = format_operator(model.functions[index].id);
    return Error(ErrorCode::InvalidInput, cause, {}, describe("function", name));
  };
  if (model.functions.empty()) {
    return;
  }
  const std::map<Operator, size_t> indices = function_indices(model);
  for (size_t index = 0; index < model.functions.size(); ++index) {
    if (indices.at(model.functions[index].id) != index) {
      throw fault(index, "is defined more than once");
    }
  }
  const std::optional<size_t> recursive = sort_items(find_callees(model)).on_a_cycle;
  if (recursive && model.dialect == Dialect::Onnx) {
    throw fault(*recursive, "calls itself, directly or through other functions");
  }
}

/// A quick look that spares most graphs the search for an order. It does not follow subgraphs.
bool is_plainly_sorted(const Graph& graph) {
  absl::flat_hash_set<const Node*> earlier(graph.node_count());
  const auto is_ready = [&](const Value* input) {
    return input == nullptr || input->producer() == nullptr || earlier.contains(input->producer());
  };
  return graph.subgraphs().empty() && std::ranges::all_of(graph.nodes(), [&](const Node& node) {
           return std::ranges::all_of(node.inputs(), is_ready) && node.control_inputs().empty() &&
                  earlier.insert(&node).second;
         });
}

/// Looking for cycles finds the order of an ONNX graph that may be unsorted, which `use_order`
/// gets.
void verify_graphs(const Model& model, void (*use_order)(Graph&, const std::vector<Node*>&)) {
  try {
    for (Graph* const graph : all_graphs(model)) {
      for (const Node& node : graph->nodes()) {
        verify_inputs(node);
      }
      verify_inputs(graph->results());
      if (model.dialect == Dialect::Onnx && !is_plainly_sorted(*graph)) {
        use_order(*graph, topological_order(*graph));
      }
    }
    verify_functions(model);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace

std::vector<Node*> topological_order(const Graph& graph,
                                     const std::function<bool(const Node&)>& leads_back) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    nodes.push_back(&node);
  }
  if (is_plainly_sorted(graph)) {
    return nodes;
  }
  absl::flat_hash_map<const Node*, size_t> positions(nodes.size());
  for (const Node* const node : nodes) {
    positions.emplace(node, positions.size());
  }

  Successors successors(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (leads_back && leads_back(*nodes[index])) {
      continue;
    }
    const auto comes_later = [&](Node* user) {
      if (const auto found = positions.find(enclosing_node(user, graph));
          found != positions.end()) {
        successors[index].push_back(found->second);
      }
    };
    for (const Value* const output : nodes[index]->outputs()) {
      for (const Use& use : output != nullptr ? output->uses() : std::span<const Use>()) {
        comes_later(use.node);
      }
    }
    std::ranges::for_each(nodes[index]->control_users(), comes_later);
  }

  const Ordering ordering = sort_items(successors);
  if (ordering.on_a_cycle) {
    throw Error(ErrorCode::InvalidInput, "depends on its own output: the graph has a cycle", {},
                describe(*nodes[*ordering.on_a_cycle]));
  }
  std::vector<Node*> sorted;
  sorted.reserve(nodes.size());
  for (const size_t index : ordering.order) {
    sorted.push_back(nodes[index]);
  }
  return sorted;
}

bool calls_are_bounded(const Model& model) {
  std::vector<uint64_t> sizes(model.functions.size() + 1);
  const Successors callees = find_callees(model, &sizes);
  const Ordering ordering = sort_items(callees);
  sizes.back() = 0;  // Only what the calls add counts.
  std::vector<int> depths(sizes.size());
  for (const size_t caller : std::views::reverse(ordering.order)) {
    for (const size_t callee : callees[caller]) {
      sizes[caller] += sizes[callee];
      depths[caller] = std::max(depths[caller], depths[callee] + 1);
    }
    if (sizes[caller] > limits::kInlinedSize || depths[caller] > limits::kCallDepth) {
      return false;
    }
  }
  return !ordering.on_a_cycle;
}

void verify(const Model& model) {
  verify_graphs(model, [](Graph& /*graph*/, const std::vector<Node*>& /*order*/) {});
}

void sort_nodes(Model& model) {
  verify_graphs(model, [](Graph& graph, const std::vector<Node*>& order) {
    if (!std::ranges::equal(graph.nodes(), order, {}, [](Node& node) { return &node; })) {
      graph.reorder(order);
    }
  });
}

}  // namespace graftwork
