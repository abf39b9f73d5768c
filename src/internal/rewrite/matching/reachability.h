#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "graftwork/graph/graph.h"

namespace graftwork::matching {

/// Tells whether one node of a sorted graph depends on another, mostly without a search.
///
/// Each node has a place in three topological orders that disagree as far as they can: it leads to
/// no node that comes before it in any of them. And the longest paths to all nodes form a tree, in
/// which it leads to every node below it. Only a question that neither settles costs a search,
/// which the same tests cut short at each step.
class Reachability {
 public:
  /// O(n log n). Valid until the graph is edited.
  explicit Reachability(const Graph& graph);

  /// A node leads to itself. False if `from` is not one of the graph's nodes.
  bool leads_to(const Node* from, const Node& to) const;

 private:
  static constexpr size_t kOrders = 3;

  struct Vertex {
    std::vector<size_t> users;
    size_t source_count = 0;
    std::array<size_t, kOrders> places{};

    size_t depth = 0;
    size_t parent = 0;  ///< The last node but one of a longest path, unless `depth` is 0.
    size_t tree_place = 0;
    size_t tree_size = 1;  ///< It and the nodes below it have this many places from its own on.
  };

  void number_tree();
  void place_against(size_t order);

  std::unordered_map<const Node*, size_t> indices_;
  std::vector<Vertex> vertices_;
};

}  // namespace graftwork::matching
