#include "freeze/moving_averages.h"

#include <algorithm>
#include <unordered_set>

#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::freezing {
namespace {

using namespace tf;

constexpr size_t kMostStepsBack = 64;
constexpr size_t kFirstAverageSlot = 3;
constexpr const char* kSeedMark = "_is_seed";

bool is_fused_norm(const Node& node) { return node.op.type.starts_with("FusedBatchNorm"); }

bool is_conditional(const Node& node) {
  return is_any_of(node, {"Switch", "Merge", "If", "StatelessIf"});
}

class UpdateMatcher {
 public:
  UpdateMatcher(const CallerFacts& caller_facts, std::function<bool(const Value*)> is_variable)
      : caller_facts_(&caller_facts), is_variable_(std::move(is_variable)) {}

  std::optional<AverageUpdate> match(const Node& write) && {
    stripped(write.input(0));
    const Value* const value = write.input(1);
    const bool matches =
        (is_any_of(write, {"AssignSub", "AssignSubVariableOp"}) && is_step(value)) ||
        (is_any_of(write, {"Assign", "AssignVariableOp"}) &&
         (is_blend(value) || is_fused_average(value) || is_chosen_average(value)));
    return matches ? std::optional(update_) : std::nullopt;
  }

  bool is_statistic(const Value* value) {
    std::vector<const Value*> pending = {value};
    bool is_found = false;
    for (size_t step = 0; step < std::min(pending.size(), kMostStepsBack); ++step) {
      const Value* const next = stripped(pending[step]);
      const Node* const node = next->producer();
      if (node == nullptr) {
        is_found = is_found || caller_facts_->statistics.contains(next);
        continue;
      }
      update_.is_conditional = update_.is_conditional || is_conditional(*node);
      is_found =
          is_found || node->op.type == "Mean" || (is_fused_norm(*node) && next != node->output(0));
      if (is_any_of(*node, {"Squeeze", "Reshape", "Merge", "Mul", "Sub", "RealDiv", "Maximum"})) {
        pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
      } else if (is_any_of(*node, {"If", "StatelessIf"})) {
        for (const Value* const result : results_of_branches(*node, *next)) {
          const std::span<Value* const> arguments = result->graph().inputs();
          const auto argument = std::ranges::find(arguments, stripped(result));
          pending.push_back(argument != arguments.end()
                                ? node->input(1 + (argument - arguments.begin()))
                                : result);
        }
      }
    }
    return is_found;
  }

 private:
  /// The value before any nodes that only hand it on.
  const Value* stripped(const Value* value) {
    while (value->producer() != nullptr &&
           is_any_of(*value->producer(), {"Identity", "Cast", "Switch", "Enter"})) {
      update_.is_conditional = update_.is_conditional || is_conditional(*value->producer());
      value = value->producer()->input(0);
    }
    return value;
  }

  const Node* made_by(const Value* value, std::initializer_list<std::string_view> types) {
    const Node* const node = stripped(value)->producer();
    return node != nullptr && is_any_of(*node, types) ? node : nullptr;
  }

  bool is_own(const Value* value) { return is_variable_(stripped(value)); }

  template <typename Test>
  bool has_factor(const Value* value, const Test& test) {
    const Node* const product = made_by(value, {"Mul"});
    return product != nullptr && (test(product->input(0)) || test(product->input(1)));
  }

  /// The results that a conditional's branches give at the value's port.
  std::vector<const Value*> results_of_branches(const Node& node, const Value& value) const {
    const size_t port = std::ranges::find(node.outputs(), &value) - node.outputs().begin();
    std::vector<const Value*> results;
    for (const std::string& name : functions_used_by(node, *caller_facts_->library)) {
      const auto branch = caller_facts_->library->find(name);
      if (branch != caller_facts_->library->end() &&
          port < branch->second->body->outputs().size()) {
        results.push_back(branch->second->body->outputs()[port]);
      }
    }
    return results;
  }

  /// (v - s) * d
  bool is_step(const Value* value) {
    return has_factor(value, [&](const Value* factor) {
      const Node* const gap = made_by(factor, {"Sub"});
      return gap != nullptr && is_own(gap->input(0)) && is_statistic(gap->input(1));
    });
  }

  /// v * m + s * d, or v - (v - s) * d
  bool is_blend(const Value* value) {
    if (const Node* const rest = made_by(value, {"Sub"})) {
      return is_own(rest->input(0)) && is_step(rest->input(1));
    }
    const Node* const sum = made_by(value, {"Add", "AddV2"});
    const auto is_in_order = [&](size_t own, size_t other) {
      return has_factor(sum->input(own), [&](const Value* each) { return is_own(each); }) &&
             is_statistic(sum->input(other));
    };
    return sum != nullptr && (is_in_order(0, 1) || is_in_order(1, 0));
  }

  bool is_fused_average(const Value* value) {
    value = stripped(value);
    const Node* const norm = value->producer();
    return norm != nullptr && is_fused_norm(*norm) &&
           ((value == norm->output(1) && is_own(norm->input(kFirstAverageSlot))) ||
            (value == norm->output(2) && is_own(norm->input(kFirstAverageSlot + 1))));
  }

  /// A conditional between the two modes gives a fused batch norm's new average, or the old one.
  bool is_chosen_average(const Value* value) {
    const Node* const merge = made_by(value, {"Merge"});
    const Node* const choice = made_by(value, {"If", "StatelessIf"});
    const auto is_fused = [&](const Value* each) { return is_fused_average(each); };
    const auto is_fused_in_branch = [&](const Value* result) {
      const Node* const norm = stripped(result)->producer();
      return norm != nullptr && is_fused_norm(*norm) && stripped(result) != norm->output(0);
    };
    const bool matches =
        (merge != nullptr && std::ranges::any_of(merge->inputs(), is_fused)) ||
        (choice != nullptr &&
         std::ranges::all_of(results_of_branches(*choice, *stripped(value)), is_fused_in_branch));
    update_.is_conditional = update_.is_conditional || matches;
    return matches;
  }

  const CallerFacts* caller_facts_;
  std::function<bool(const Value*)> is_variable_;
  AverageUpdate update_;
};

bool only_averages(const Use& use) {
  return is_fused_norm(*use.node) && use.slot >= kFirstAverageSlot &&
         use.node->attribute_or<int64_t>("is_training", 1) != 0;
}

bool is_needed(const Node& node) {
  return std::ranges::any_of(node.outputs(),
                             [](const Value* output) { return is_needed_as_data(*output); });
}

std::unordered_set<const Node*> nodes_after(const Node& first) {
  std::unordered_set<const Node*> after;
  for (std::vector<const Node*> pending = {&first}; !pending.empty();) {
    const Node& node = *pending.back();
    pending.pop_back();
    std::vector<const Node*> users(node.control_users().begin(), node.control_users().end());
    for (const Value* const output : node.outputs()) {
      std::ranges::transform(output->uses(), std::back_inserter(users), &Use::node);
    }
    std::ranges::copy_if(users, std::back_inserter(pending),
                         [&](const Node* user) { return after.insert(user).second; });
  }
  return after;
}

}  // namespace

bool is_statistic(const Value& value, const CallerFacts& caller_facts) {
  return UpdateMatcher(caller_facts, {}).is_statistic(&value);
}

std::optional<AverageUpdate> as_average_update(
    const Node& write, const CallerFacts& caller_facts,
    const std::function<bool(const Value*)>& is_variable) {
  return write.inputs().size() == 2 ? UpdateMatcher(caller_facts, is_variable).match(write)
                                    : std::nullopt;
}

bool is_read_only_in_other_branches(const Value& value, const Node& write) {
  const std::unordered_set<const Node*> after = nodes_after(write);
  std::vector<std::pair<const Value*, bool>> pending = {
      {&value, false}};  // And whether in a branch.
  while (!pending.empty()) {
    const auto [next, is_in_branch] = pending.back();
    pending.pop_back();
    for (const Use& use : next->uses()) {
      const Node& node = *use.node;
      const bool enters_branch = node.op.type == "Switch" && use.slot == 0;
      const bool hands_on = enters_branch || node.op.type == "Identity";
      const bool steers = hands_on || is_any_of(node, {"If", "StatelessIf"});
      if (only_averages(use) || (steers && !is_needed(node))) {
        continue;
      }
      if (steers ? after.contains(&node) : !is_in_branch) {
        return false;
      }
      for (const Value* const output : node.outputs().first(hands_on ? node.outputs().size() : 0)) {
        pending.emplace_back(output, is_in_branch || enters_branch);
      }
    }
  }
  return true;
}

void mark_seeds(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (!node.op.type.starts_with("StatelessRandom") &&
        !node.op.type.starts_with("StatelessTruncatedNormal")) {
      continue;
    }
    std::vector<const Value*> pending = {node.input(1)};
    for (size_t step = 0; step < std::min(pending.size(), kMostStepsBack); ++step) {
      Node* const source = pending[step] != nullptr ? pending[step]->producer() : nullptr;
      if (source != nullptr && is_variable(*source) &&
          is_integer(to_dtype(type_in(*source, "dtype")))) {
        source->set_attribute({.name = kSeedMark, .value = int64_t{1}});
      } else if (source != nullptr) {
        pending.insert(pending.end(), source->inputs().begin(), source->inputs().end());
      }
    }
  }
}

bool is_seed(const Node& variable) { return variable.attribute(kSeedMark) != nullptr; }

bool is_needed_as_data(const Value& value, const std::set<size_t>& unused_results) {
  std::vector<const Value*> pending = {&value};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Value* const next = pending.back();
    pending.pop_back();
    for (const Use& use : next->uses()) {
      const auto& [node, slot] = use;
      // A branch gives out the steps of its update too, in case a gradient wants them.
      const bool hands_on =
          is_any_of(*node, {"Identity", "Merge", "Mul", "OptionalFromValue", "Sub"}) ||
          (node->op.type == "Switch" && slot == 0);
      const bool is_unused_result =
          node == &value.graph().results() && unused_results.contains(slot);
      if (!hands_on && !is_unused_result && !only_averages(use)) {
        return true;
      }
      if (hands_on && seen.insert(node).second) {
        pending.insert(pending.end(), node->outputs().begin(), node->outputs().end());
      }
    }
  }
  return false;
}

}  // namespace graftwork::freezing
