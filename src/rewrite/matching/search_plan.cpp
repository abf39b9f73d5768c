#include "internal/rewrite/matching/search_plan.h"

#include <array>
#include <deque>
#include <unordered_set>

namespace graftwork::matching {

bool is_constant_node(const Node* node) { return node != nullptr && node->is("Constant"); }

std::vector<const Node*> operators_of(const Graph& pattern) {
  std::vector<const Node*> nodes;
  for (const Node& node : pattern.nodes()) {
    if (!is_constant_node(&node)) {
      nodes.push_back(&node);
    }
  }
  return nodes;
}

std::vector<SearchStep> plan_search(const Node& first) {
  std::deque<SearchStep> producers = {{&first}};
  std::deque<SearchStep> inner_users;
  std::deque<SearchStep> input_users;
  const auto add_neighbours = [&](const Value* value) {
    if (value == nullptr || is_constant_node(value->producer())) {
      return;
    }
    producers.push_back({value->producer(), value, true});
    for (const Use& use : value->uses()) {
      (value->is_input() ? input_users : inner_users).push_back({use.node, value, false});
    }
  };
  std::vector<SearchStep> plan;
  std::unordered_set<const Node*> planned = {nullptr, &first.graph().results()};
  while (!producers.empty() || !inner_users.empty() || !input_users.empty()) {
    std::deque<SearchStep>& users = inner_users.empty() ? input_users : inner_users;
    std::deque<SearchStep>& queue = producers.empty() ? users : producers;
    const SearchStep step = queue.front();
    queue.pop_front();
    if (planned.insert(step.node).second) {
      plan.push_back(step);
      for (const std::span<Value* const> values : {step.node->inputs(), step.node->outputs()}) {
        for (const Value* const value : values) {
          add_neighbours(value);
        }
      }
    }
  }
  return plan;
}

}  // namespace graftwork::matching
