#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork::plugin {

/// The nodes between some inputs and some outputs, less those that compute from constants alone.
struct Region {
  std::vector<Node*> nodes;  ///< In the graph's order.
  std::string fault;         ///< Why one node cannot stand for them, if it cannot.
};

/// Finds regions, and keeps the nodes in an order while regions give way to single nodes. Each
/// query looks only at the region and at the nodes between its outputs and its last input.
class RegionIndex {
 public:
  /// The model must be sorted.
  explicit RegionIndex(const Model& model);

  Region find(std::span<Value* const> inputs, std::span<Value* const> outputs) const;

  /// To be called before `node` takes over the outputs of a region that has no fault.
  void place(const Node& node, std::span<Value* const> inputs, std::span<Value* const> outputs);

  bool computes_from_constants(const Node* node) const { return constant_nodes_.contains(node); }
  size_t position(const Node* node) const { return positions_.at(node); }

 private:
  using NodeSet = std::unordered_set<const Node*>;

  bool is_constant(const Value& value) const;
  std::string collect(std::span<Value* const> inputs, std::span<Value* const> outputs,
                      std::vector<Node*>& nodes) const;
  NodeSet followers_before_inputs(std::span<Value* const> inputs,
                                  std::span<Value* const> outputs) const;

  const Model* model_;
  std::unordered_map<const Node*, size_t> positions_;
  NodeSet constant_nodes_;
};

}  // namespace graftwork::plugin
