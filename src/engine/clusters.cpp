#include "engine/clusters.h"

#include <algorithm>
#include <numeric>
#include <queue>

namespace graftwork::engine {
namespace {

constexpr size_t kSearchStepsForEachEdge = 64;
constexpr size_t kSearchStepsToSpare = 1'000'000;

}  // namespace

Clusters::Clusters(std::vector<bool> is_marked, std::vector<Edge> edges)
    : is_marked_(std::move(is_marked)),
      edges_(std::move(edges)),
      parents_(is_marked_.size()),
      visits_(is_marked_.size()) {
  std::iota(parents_.begin(), parents_.end(), 0);
}

size_t Clusters::leader_of(size_t vertex) {
  while (parents_[vertex] != vertex) {
    vertex = parents_[vertex] = parents_[parents_[vertex]];
  }
  return vertex;
}

void Clusters::unite(size_t one, size_t other) {
  const size_t first = leader_of(one);
  const size_t second = leader_of(other);
  parents_[std::max(first, second)] = std::min(first, second);
}

Clusters::Neighbours Clusters::neighbours(bool forwards) {
  for (auto& [from, to] : edges_) {
    from = leader_of(from);
    to = leader_of(to);
  }
  std::erase_if(edges_, [](const Edge& edge) { return edge.first == edge.second; });
  std::ranges::sort(edges_);
  edges_.erase(std::ranges::unique(edges_).begin(), edges_.end());
  Neighbours next(parents_.size());
  for (const auto& [from, to] : edges_) {
    next[forwards ? from : to].push_back(forwards ? to : from);
  }
  return next;
}

std::vector<size_t> Clusters::sorted(const Neighbours& next) {
  std::vector<size_t> waiting(next.size());
  for (const std::vector<size_t>& targets : next) {
    for (const size_t target : targets) {
      ++waiting[target];
    }
  }
  using Entry = std::pair<bool, size_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  for (size_t vertex = 0; vertex < next.size(); ++vertex) {
    if (waiting[vertex] == 0 && leader_of(vertex) == vertex) {
      ready.emplace(is_marked_[vertex], vertex);
    }
  }
  std::vector<size_t> result;
  while (!ready.empty()) {
    const size_t vertex = result.emplace_back(ready.top().second);
    ready.pop();
    for (const size_t target : next[vertex]) {
      if (--waiting[target] == 0) {
        ready.emplace(is_marked_[target], target);
      }
    }
  }
  return result;
}

std::vector<size_t> Clusters::order() { return sorted(neighbours(true)); }

/// A vertex's level is the most times that a path to it leaves the marked vertices. So no path
/// between two marked vertices of one level leaves them.
void Clusters::join_within_levels(bool forwards) {
  const Neighbours next = neighbours(forwards);
  std::vector<size_t> levels(next.size());
  for (const size_t vertex : sorted(next)) {
    for (const size_t target : next[vertex]) {
      const bool leaves = is_marked_[vertex] && !is_marked_[target];
      levels[target] = std::max(levels[target], levels[vertex] + (leaves ? 1 : 0));
    }
  }
  for (const auto& [from, to] : edges_) {
    if (is_marked_[from] && is_marked_[to] && levels[from] == levels[to]) {
      unite(from, to);
    }
  }
}

/// Whether a path of several edges leads there. Once the steps have run out, it says so anyway.
bool Clusters::has_detour(size_t from, size_t to, const Neighbours& next, size_t& steps_left) {
  visits_[from] = ++search_count_;
  std::vector<size_t> reached = {from};
  for (size_t index = 0; index < reached.size(); ++index) {
    for (const size_t neighbour : next[reached[index]]) {
      const size_t target = leader_of(neighbour);
      if (steps_left == 0 || (target == to && index != 0)) {
        return true;
      }
      --steps_left;
      if (target != to && std::exchange(visits_[target], search_count_) != search_count_) {
        reached.push_back(target);
      }
    }
  }
  return false;
}

bool Clusters::join_remaining_pairs(size_t& steps_left) {
  Neighbours next = neighbours(true);
  bool has_joined = false;
  for (const Edge& edge : edges_) {
    const size_t from = leader_of(edge.first);
    const size_t to = leader_of(edge.second);
    if (from == to || !is_marked_[from] || !is_marked_[to] ||
        has_detour(from, to, next, steps_left)) {
      continue;
    }
    std::vector<size_t>& kept = next[std::min(from, to)];
    std::vector<size_t> given = std::exchange(next[std::max(from, to)], {});
    if (kept.size() < given.size()) {
      kept.swap(given);
    }
    kept.insert(kept.end(), given.begin(), given.end());
    unite(from, to);
    has_joined = true;
  }
  return has_joined;
}

void Clusters::join() {
  size_t steps_left = kSearchStepsForEachEdge * edges_.size() + kSearchStepsToSpare;
  join_within_levels(/*forwards=*/true);
  join_within_levels(/*forwards=*/false);
  while (join_remaining_pairs(steps_left)) {
    steps_left -= std::min(steps_left, parents_.size());
  }
}

}  // namespace graftwork::engine
