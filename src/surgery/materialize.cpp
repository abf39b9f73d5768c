#include "surgery/materialize.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::surgery {
namespace {

/// The node lets go of the output, which becomes an initializer.
void define_as(Node& node, size_t slot, Constant constant) {
  Value& value = *node.output(slot);
  node.set_output(slot, nullptr);
  node.graph().set_initializer(value, std::move(constant));
  value.type = {};
  value.declaration_order.reset();
}

/// Evaluated nodes that pass large tensors to each other or share them stand or fall together: a
/// weight is freed only when all its users go, and a large step on the way costs nothing.
class SizePlanner {
 public:
  SizePlanner(std::vector<const Node*> nodes, const Inference& facts)
      : nodes_(std::move(nodes)), facts_(&facts), leaders_(nodes_.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (size_t index = 0; index < nodes_.size(); ++index) {
      evaluated_.insert(nodes_[index]);
      touch(index, nodes_[index]->inputs());
      touch(index, nodes_[index]->outputs());
    }
  }

  std::unordered_set<const Node*> choose() {
    std::vector<double> growth(nodes_.size());
    for (const auto& [value, index] : first_nodes_) {
      const bool is_needed = std::ranges::any_of(
          value->uses(), [&](const Use& use) { return !evaluated_.contains(use.node); });
      const bool is_stored = value->producer() == nullptr;
      if (is_needed != is_stored) {
        growth[leader_of(index)] += is_needed ? weight_of(value) : -weight_of(value);
      }
    }
    std::unordered_set<const Node*> chosen;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (growth[leader_of(index)] <= 0 || pays_for_itself(*nodes_[index], chosen)) {
        chosen.insert(nodes_[index]);
      }
    }
    return chosen;
  }

 private:
  double weight_of(const Value* value) const {
    const std::optional<Tensor>& tensor = facts_->fact(value).constant;
    const uint64_t bytes = tensor ? tensor->byte_size() : 0;
    return bytes > kNegligibleBytes ? static_cast<double>(bytes) : 0;
  }

  size_t leader_of(size_t index) {
    while (leaders_[index] != index) {
      index = leaders_[index] = leaders_[leaders_[index]];
    }
    return index;
  }

  void touch(size_t index, std::span<Value* const> values) {
    for (const Value* const value : values) {
      if (weight_of(value) != 0) {
        const size_t first = first_nodes_.emplace(value, index).first->second;
        leaders_[leader_of(index)] = leader_of(first);
      }
    }
  }

  bool pays_for_itself(const Node& node, const std::unordered_set<const Node*>& chosen) const {
    double growth = 0;
    for (const Value* const output : node.outputs()) {
      growth += weight_of(output);
    }
    for (const Value* const input : node.inputs()) {
      if (input != nullptr && input->uses().size() == 1 &&
          (input->producer() == nullptr || chosen.contains(input->producer()))) {
        growth -= weight_of(input);
      }
    }
    return growth <= 0;
  }

  std::vector<const Node*> nodes_;
  const Inference* facts_;
  std::vector<size_t> leaders_;
  std::unordered_set<const Node*> evaluated_;
  std::unordered_map<const Value*, size_t> first_nodes_;  ///< For each large value.
};

}  // namespace

size_t hoist_constants(Model& model) {
  separate_initializers_from_inputs(model);
  size_t count = 0;
  for (Graph* const graph : graphs_within(*model.graph)) {
    for (Node& node : graph->nodes()) {
      std::optional<Constant> constant = constant_of(node);
      if (constant && node.output(0) != nullptr) {
        constant->name.clear();
        define_as(node, 0, std::move(*constant));
        graph->erase(node);
        ++count;
      }
    }
  }
  return count;
}

bool is_evaluated(const Node& node, const Inference& facts) {
  const auto is_known = [&](const Value* output) {
    return facts.fact(output).constant.has_value();
  };
  return std::ranges::any_of(node.outputs(), is_known) &&
         std::ranges::all_of(node.outputs(), [&](const Value* output) {
           return output == nullptr || is_known(output);
         });
}

std::unordered_set<const Node*> choose_nodes_to_fold(const Model& model, const Inference& facts,
                                                     std::optional<uint64_t> size_limit) {
  const auto is_within_limit = [&](const Value* output) {
    const std::optional<Tensor>& tensor = facts.fact(output).constant;
    return !size_limit || !tensor || tensor->byte_size() <= *size_limit;
  };
  std::vector<const Node*> nodes;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Node& node : graph->nodes()) {
      if (is_evaluated(node, facts) && std::ranges::all_of(node.outputs(), is_within_limit)) {
        nodes.push_back(&node);
      }
    }
  }
  if (size_limit) {
    return {nodes.begin(), nodes.end()};
  }
  return SizePlanner(std::move(nodes), facts).choose();
}

size_t materialize(Graph& graph, const Inference& facts,
                   const std::unordered_set<const Node*>& chosen) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    nodes.push_back(&node);
  }
  size_t count = 0;
  // Backwards, so that only the results that something still uses are kept.
  for (Node* const node : std::views::reverse(nodes)) {
    if (!chosen.contains(node)) {
      for (Graph* const subgraph : subgraphs_of(*node)) {
        count += materialize(*subgraph, facts, chosen);
      }
      continue;
    }
    for (size_t slot = 0; slot < node->outputs().size(); ++slot) {
      const std::optional<Tensor>& tensor = facts.fact(node->output(slot)).constant;
      if (tensor && !node->output(slot)->uses().empty()) {
        define_as(*node, slot, {.tensor = *tensor});
      }
    }
    graph.erase(*node);
    ++count;
  }
  return count;
}

}  // namespace graftwork::surgery
