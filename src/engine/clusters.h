#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace graftwork::engine {

/// Joins the marked vertices of an acyclic graph along its edges, without ever closing a cycle.
class Clusters {
 public:
  using Edge = std::pair<size_t, size_t>;

  Clusters(std::vector<bool> is_marked, std::vector<Edge> edges);

  void join();

  /// The first vertex of its cluster.
  size_t leader_of(size_t vertex);

  /// The leaders in a topological order that puts unmarked ones as early as they can be.
  std::vector<size_t> order();

 private:
  using Neighbours = std::vector<std::vector<size_t>>;

  Neighbours neighbours(bool forwards);
  std::vector<size_t> sorted(const Neighbours& next);
  void join_within_levels(bool forwards);
  bool join_remaining_pairs(size_t& steps_left);
  bool has_detour(size_t from, size_t to, const Neighbours& next, size_t& steps_left);
  void unite(size_t one, size_t other);

  std::vector<bool> is_marked_;
  std::vector<Edge> edges_;
  std::vector<size_t> parents_;
  std::vector<size_t> visits_;
  size_t search_count_ = 0;
};

}  // namespace graftwork::engine
