#include "internal/rewrite/matching/reachability.h"

#include <algorithm>
#include <queue>
#include <ranges>
#include <unordered_set>

#include "graftwork/graph/edit.h"

namespace graftwork::matching {

Reachability::Reachability(const Graph& graph) : vertices_(graph.node_count()) {
  for (const Node& node : graph.nodes()) {
    const size_t index = indices_.size();
    Vertex& vertex = vertices_[index];
    vertex.places.front() = index;
    for (const Value* const value : values_read_by(node)) {
      const auto found = indices_.find(value->producer());
      if (found == indices_.end()) {
        continue;
      }
      Vertex& source = vertices_[found->second];
      source.users.push_back(index);
      ++vertex.source_count;
      if (source.depth >= vertex.depth) {
        vertex.depth = source.depth + 1;
        vertex.parent = found->second;
      }
    }
    indices_.emplace(&node, index);
  }
  number_tree();
  for (size_t order = 1; order < kOrders; ++order) {
    place_against(order);
  }
}

void Reachability::number_tree() {
  size_t total = 0;
  // First relative to the parent's place, which is not known yet.
  for (Vertex& vertex : std::views::reverse(vertices_)) {
    size_t& taken = vertex.depth == 0 ? total : vertices_[vertex.parent].tree_size;
    vertex.tree_place = taken;
    taken += vertex.tree_size;
  }
  for (Vertex& vertex : vertices_) {
    vertex.tree_place += vertex.depth == 0 ? 0 : vertices_[vertex.parent].tree_place;
  }
}

// Of the nodes that could come next, it takes the one that the order before has last.
void Reachability::place_against(size_t order) {
  std::priority_queue<std::pair<size_t, size_t>> ready;
  const auto make_ready = [&](size_t index) {
    ready.emplace(vertices_[index].places.at(order - 1), index);
  };
  std::vector<size_t> waiting_for;
  for (const Vertex& vertex : vertices_) {
    if (vertex.source_count == 0) {
      make_ready(waiting_for.size());
    }
    waiting_for.push_back(vertex.source_count);
  }
  for (size_t next_place = 0; !ready.empty(); ++next_place) {
    Vertex& vertex = vertices_[ready.top().second];
    ready.pop();
    vertex.places.at(order) = next_place;
    for (const size_t user : vertex.users) {
      if (--waiting_for[user] == 0) {
        make_ready(user);
      }
    }
  }
}

bool Reachability::leads_to(const Node* from, const Node& to) const {
  const auto start = indices_.find(from);
  if (start == indices_.end()) {
    return false;
  }
  const Vertex& goal = vertices_[indices_.at(&to)];
  std::vector<size_t> pending = {start->second};
  std::unordered_set<size_t> seen;
  while (!pending.empty()) {
    const Vertex& vertex = vertices_[pending.back()];
    pending.pop_back();
    if (goal.tree_place - vertex.tree_place < vertex.tree_size) {  // Wraps round when before it.
      return true;
    }
    const bool may_lead_there =
        vertex.depth < goal.depth && std::ranges::equal(vertex.places, goal.places, std::less<>());
    if (may_lead_there && seen.insert(vertex.tree_place).second) {
      pending.insert(pending.end(), vertex.users.begin(), vertex.users.end());
    }
  }
  return false;
}

}  // namespace graftwork::matching
