#include "freeze/moving_averages.h"

#include <algorithm>
#include <unordered_set>

#include "graftwork/formats/tensorflow/operators.h"

namespace graftwork::freezing {
namespace {

using namespace tf;

constexpr size_t kMostStepsBack = 64;
constexpr size_t kFirstAverageSlot = 3;

bool is_fused_norm(const Node& node) { return node.op.type.starts_with("FusedBatchNorm"); }

bool is_conditional(const Node& node) {
  return is_any_of(node, {"Switch", "Merge", "If", "StatelessIf"});
}

class UpdateMatcher {
 public:
  UpdateMatcher(const Library& library, const std::function<bool(const Value*)>& is_variable)
      : library_(&library), is_variable_(&is_variable) {}

  std::optional<AverageUpdate> match(const Node& write) && {
    stripped(write.input(0));
    const Value* const value = write.input(1);
    const bool matches =
        (is_any_of(write, {"AssignSub", "AssignSubVariableOp"}) && is_step(value)) ||
        (is_any_of(write, {"Assign", "AssignVariableOp"}) &&
         (is_blend(value) || is_fused_average(value) || is_chosen_average(value)));
    return matches ? std::optional(update_) : std::nullopt;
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

  bool is_own(const Value* value) { return (*is_variable_)(stripped(value)); }

  template <typename Test>
  bool has_factor(const Value* value, const Test& test) {
    const Node* const product = made_by(value, {"Mul"});
    return product != nullptr && (test(product->input(0)) || test(product->input(1)));
  }

  /// What a branch gives or is given is taken on trust: the mean is on its other side.
  bool is_statistic(const Value* value) {
    std::vector<const Value*> pending = {value};
    bool is_found = false;
    for (size_t step = 0; step < std::min(pending.size(), kMostStepsBack); ++step) {
      const Value* const next = stripped(pending[step]);
      const Node* const node = next->producer();
      if (node == nullptr) {
        is_found = is_found || !next->graph().name.empty();
        continue;
      }
      update_.is_conditional = update_.is_conditional || is_conditional(*node);
      is_found = is_found || is_any_of(*node, {"Mean", "If", "StatelessIf"}) ||
                 (is_fused_norm(*node) && next != node->output(0));
      if (is_any_of(*node, {"Squeeze", "Reshape", "Merge", "Mul", "Sub", "RealDiv", "Maximum"})) {
        pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
      }
    }
    return is_found;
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
    const auto any_input = [&](const Node* node, bool (UpdateMatcher::*test)(const Value*)) {
      return node != nullptr && std::ranges::any_of(node->inputs(), std::bind_front(test, this));
    };
    const bool matches = any_input(made_by(value, {"Merge"}), &UpdateMatcher::is_fused_average) ||
                         is_fused_in_branch(made_by(value, {"If", "StatelessIf"}));
    update_.is_conditional = update_.is_conditional || matches;
    return matches;
  }

  bool is_fused_in_branch(const Node* node) {
    const auto has_norm = [&](const char* branch) {
      const auto function = library_->find(node->attribute_or<std::string>(branch, ""));
      return function != library_->end() &&
             std::ranges::any_of(function->second->body->nodes(), is_fused_norm);
    };
    return node != nullptr && has_norm("then_branch") && has_norm("else_branch") &&
           std::ranges::any_of(node->inputs(), [&](const Value* each) { return is_own(each); });
  }

  const Library* library_;
  const std::function<bool(const Value*)>* is_variable_;
  AverageUpdate update_;
};

}  // namespace

std::optional<AverageUpdate> as_average_update(
    const Node& write, const tf::Library& library,
    const std::function<bool(const Value*)>& is_variable) {
  return write.inputs().size() == 2 ? UpdateMatcher(library, is_variable).match(write)
                                    : std::nullopt;
}

bool is_needed_as_data(const Value& value) {
  std::vector<const Value*> pending = {&value};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Value* const next = pending.back();
    pending.pop_back();
    for (const auto& [node, slot] : next->uses()) {
      const bool only_averages = is_fused_norm(*node) && slot >= kFirstAverageSlot &&
                                 node->attribute_or<int64_t>("is_training", 1) != 0;
      const bool hands_on =
          is_any_of(*node, {"Identity", "Merge"}) || (node->op.type == "Switch" && slot == 0);
      if (!hands_on && !only_averages) {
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
