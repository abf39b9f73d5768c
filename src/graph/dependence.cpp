#include "internal/graph/dependence.h"

#include <algorithm>

#include "graftwork/graph/edit.h"

namespace graftwork {

std::unordered_set<const Value*> values_from_inputs(const Graph& graph) {
  std::unordered_set<const Value*> values;
  for (const Value* const input : graph.inputs()) {
    if (input->initializer() == nullptr) {
      values.insert(input);
    }
  }
  for (const Node& node : graph.nodes()) {
    if (std::ranges::any_of(values_read_by(node),
                            [&](const Value* value) { return values.contains(value); })) {
      values.insert(node.outputs().begin(), node.outputs().end());
    }
  }
  values.erase(nullptr);
  return values;
}

std::unordered_set<const Node*> nodes_behind(std::span<Value* const> values) {
  std::unordered_set<const Node*> needed;
  for (std::vector<Value*> pending(values.begin(), values.end()); !pending.empty();) {
    const Node* const node = pending.back()->producer();
    pending.pop_back();
    if (node != nullptr && needed.insert(node).second) {
      std::ranges::copy(values_read_by(*node), std::back_inserter(pending));
    }
  }
  return needed;
}

}  // namespace graftwork
