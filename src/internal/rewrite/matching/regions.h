#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graftwork/graph/model.h"
#include "internal/rewrite/matching/reachability.h"

namespace graftwork::matching {

/// The nodes between some inputs and some outputs, less those that compute from constants alone.
struct Region {
  std::vector<Node*> nodes;  ///< In the graph's order.
  std::string fault;         ///< Why one node cannot stand for them, if it cannot.
};

/// Why a region's ports or inner tensors forbid replacing its nodes; empty if they do not. Looks at
/// the region alone.
std::string find_local_fault(const std::vector<Node*>& nodes, std::span<Value* const> inputs,
                             std::span<Value* const> outputs);

/// Finds the regions of a model, until that is edited.
class RegionIndex {
 public:
  /// The model must be sorted.
  explicit RegionIndex(const Model& model);

  Region find(std::span<Value* const> inputs, std::span<Value* const> outputs) const;

  bool computes_from_constants(const Node* node) const { return constant_nodes_.contains(node); }
  size_t position(const Node* node) const { return positions_.at(node); }

 private:
  using NodeSet = absl::flat_hash_set<const Node*>;

  bool is_constant(const Value& value) const;
  std::string collect(std::span<Value* const> inputs, std::span<Value* const> outputs,
                      std::vector<Node*>& nodes) const;
  bool depends_on(const Value& input, const Value& output) const;

  const Model* model_;
  absl::flat_hash_map<const Node*, size_t> positions_;
  NodeSet constant_nodes_;

  /// Made when first needed, as the order alone settles most questions.
  mutable std::unordered_map<const Graph*, Reachability> reachability_;
};

}  // namespace graftwork::matching
