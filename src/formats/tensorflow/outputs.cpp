#include "formats/tensorflow/outputs.h"

#include <algorithm>
#include <unordered_map>

#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::tf {
namespace {

using NodeSet = std::unordered_set<const Node*>;

std::vector<const Node*> sources_of(const Node& node) {
  std::vector<const Node*> sources(node.control_inputs().begin(), node.control_inputs().end());
  for (const Value* const input : node.inputs()) {
    sources.push_back(source_of(*input));
  }
  return sources;
}

/// How many loops and branches a node's results lie in, beside its operands'.
int change_of_depth(const Node& node) {
  const std::string_view type = plain_operator(node);
  const auto comes_from = [&](size_t slot, std::string_view wanted) {
    const Node* const source = node.input(slot) != nullptr ? node.input(slot)->producer() : nullptr;
    return source != nullptr && plain_operator(*source) == wanted;
  };
  if (type == "Enter" || (type == "Switch" && !comes_from(1, "LoopCond")) || type == "_SwitchN") {
    return 1;
  }
  const bool joins_branches =
      type == "Merge" && !comes_from(0, "NextIteration") && !comes_from(1, "NextIteration");
  return type == "Exit" || joins_branches ? -1 : 0;
}

/// Those whose results TensorFlow cannot be asked for.
NodeSet nodes_in_loops_and_branches(const std::vector<Node*>& order) {
  NodeSet inside;
  for (const auto& [node, depth] : nesting_depths(order)) {
    if (depth != 0) {
      inside.insert(node);
    }
  }
  return inside;
}

bool is_tensor(const Value* value) {
  const Type type = value != nullptr ? type_of(*value) : Type::Resource;
  return type != Type::Resource && type != Type::Variant;
}

/// The outputs after the first of these serve training, or only order the nodes.
std::vector<Value*> results_of(const Node& node) {
  const bool has_extras = node.op.type.starts_with("FusedBatchNorm") || is_flow_control(node);
  std::vector<Value*> results(node.outputs().begin(), node.outputs().end());
  results.resize(has_extras ? std::min<size_t>(results.size(), 1) : results.size());
  std::erase_if(results, [](const Value* value) { return !is_tensor(value); });
  return results;
}

/// It works on what it is given for its effect, so that is no result either.
bool consumes_for_effect(const Node& node) {
  return node.outputs().empty() || fills_table(node) ||
         (node.input(0) != nullptr && writes_variable(node, 0) &&
          !node.op.type.starts_with("Destroy"));
}

bool is_state_of_a_loop(const Node& node) {
  const Node* const source =
      node.op.type == "Identity" && node.input(0) != nullptr ? node.input(0)->producer() : &node;
  return plain_operator(node) == "Exit" ||
         (source != nullptr && is_any_of(*source, {"While", "StatelessWhile"}));
}

bool is_gradient(const Node& node) {
  const std::string& name = node.name();
  const size_t start = name.find("gradient");
  return start != std::string::npos && (start == 0 || name[start - 1] == '/') &&
         name.find('/', start) != std::string::npos;
}

class OutputDetector {
 public:
  explicit OutputDetector(const Graph& graph)
      : order_(execution_order(graph)), inside_(nodes_in_loops_and_branches(order_)) {
    has_variables_ =
        std::ranges::any_of(order_, [](const Node* node) { return is_variable(*node); });
    for (const Node* const node : order_) {
      const auto any_source_in = [&](const NodeSet& set) {
        return std::ranges::any_of(sources_of(*node),
                                   [&](const Node* each) { return set.contains(each); });
      };
      if (is_any_of(*node, {"Placeholder", "PlaceholderV2"}) || any_source_in(fed_)) {
        fed_.insert(node);
      }
      if (serves_training(*node) || (has_variables_ && any_source_in(training_))) {
        training_.insert(node);
      }
    }
  }

  /// The first kind that the graph has: what comes from an input or, without variables, anything;
  /// then the state of a loop; then anything.
  std::vector<Value*> detect() const {
    std::vector<Value*> best;
    int best_rank = -1;
    for (const Node* const node : order_) {
      const std::vector<Value*> results =
          is_last(*node) ? results_of(*node) : std::vector<Value*>();
      const int rank =
          (fed_.contains(node) || !has_variables_ ? 2 : 0) + (is_state_of_a_loop(*node) ? 0 : 1);
      if (results.empty() || rank < best_rank) {
        continue;
      }
      best.resize(rank > best_rank ? 0 : best.size());
      best.insert(best.end(), results.begin(), results.end());
      best_rank = rank;
    }
    return best;
  }

 private:
  bool serves_training(const Node& node) const {
    const std::string& type = node.op.type;
    const bool saves = type.starts_with("Save") || type.starts_with("Restore") ||
                       type == "MergeV2Checkpoints" || type.ends_with("IsInitializedOp") ||
                       type == "IsVariableInitialized";
    const bool optimizes = type.find("Apply") != std::string::npos && consumes_for_effect(node);
    return saves || optimizes || type.find("Summary") != std::string::npos ||
           (has_variables_ && is_gradient(node));
  }

  bool is_last(const Node& node) const {
    if (training_.contains(&node) || inside_.contains(&node) || consumes_for_effect(node) ||
        is_variable(node) || node.op.type.starts_with("Placeholder")) {
      return false;
    }
    const auto only_watches = [&](const Use& use) {
      return use.node == &node.graph().results() ||
             (training_.contains(use.node) && !consumes_for_effect(*use.node) &&
              fed_.contains(&node));
    };
    const auto is_watched = [&](const Value* output) {
      return output == nullptr || std::ranges::all_of(output->uses(), only_watches);
    };
    return std::ranges::all_of(node.outputs(), is_watched) &&
           std::ranges::all_of(node.control_users(),
                               [&](const Node* user) { return training_.contains(user); });
  }

  std::vector<Node*> order_;
  NodeSet inside_;
  bool has_variables_ = false;
  NodeSet fed_;       ///< Those that depend on a Placeholder.
  NodeSet training_;  ///< Gradients, optimizers, summaries and savers.
};

}  // namespace

std::unordered_map<const Node*, int> nesting_depths(const std::vector<Node*>& order) {
  std::unordered_map<const Node*, int> depths;
  for (const Node* const node : order) {
    int depth = 0;
    for (const Node* const source : sources_of(*node)) {
      depth = std::max(depth, depths[source]);
    }
    depths[node] = std::max(depth + change_of_depth(*node), 0);
  }
  return depths;
}

std::vector<Value*> detect_outputs(const Model& model) {
  return OutputDetector(*model.graph).detect();
}

std::unordered_set<const Value*> inner_results(const Graph& graph) {
  const NodeSet inside = nodes_in_loops_and_branches(execution_order(graph));
  std::unordered_set<const Value*> results;
  for (const Node* const node : nodes_needed_by(output_nodes(graph), /*by_control=*/false)) {
    if (!inside.contains(node) && node->op.type != "Const" && !is_variable(*node)) {
      const std::vector<Value*> own = results_of(*node);
      results.insert(own.begin(), own.end());
    }
  }
  return results;
}

}  // namespace graftwork::tf
