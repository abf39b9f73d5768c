#include "surgery/size_holders.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "internal/base/limits.h"

namespace graftwork::surgery {
namespace {

/// The shapes of a node's first operand and result.
struct Passage {
  Shape from;
  Shape to;
};

std::optional<Passage> passage_of(const Node& node, const Inference& facts) {
  const std::optional<Shape> from = facts.fact(node.input(0)).type.fixed_shape();
  const std::optional<Shape> to = facts.fact(node.output(0)).type.fixed_shape();
  return from && to ? std::optional(Passage{*from, *to}) : std::nullopt;
}

std::optional<Shape> constant_shape(const Node& reshape, const Inference& facts) {
  const std::optional<Tensor>& target = facts.fact(reshape.input(1)).constant;
  return target && target->dtype() == DType::Int64
             ? std::optional(target->leading_integers(limits::kRank))
             : std::nullopt;
}

/// Where a reshape puts an axis that it neither splits nor merges.
std::optional<size_t> place_of_kept_axis(const Passage& reshape, size_t axis) {
  const auto& [from, to] = reshape;
  if (from[axis] == 1) {
    const bool is_common = axis < to.size() && std::ranges::equal(std::span(from).first(axis + 1),
                                                                  std::span(to).first(axis + 1));
    return is_common ? std::optional(axis) : std::nullopt;
  }
  double before = 1;
  for (const int64_t size : std::span(from).first(axis)) {
    before *= static_cast<double>(size);
  }
  double passed = 1;
  for (size_t place = 0; place < to.size(); passed *= static_cast<double>(to[place++])) {
    if (passed == before && to[place] == from[axis]) {
      return place;
    }
  }
  return std::nullopt;
}

/// Whether the target names the old size of an axis that it used to keep, so that -1 takes up the
/// difference elsewhere: [1, -1] turns a batch of two into one sample of twice the length.
bool spills_into_another_axis(const Shape& target, const Passage& original, const Passage& trial) {
  const size_t rest = std::ranges::find(target, -1) - target.begin();
  if (rest >= original.to.size() || original.from.size() != trial.from.size()) {
    return false;
  }
  for (size_t axis = 0; axis < original.from.size(); ++axis) {
    // Among axes of size 1, the one that -1 stands for may well be this one.
    const bool is_ambiguous = original.from[axis] == 1 && original.to[rest] == 1;
    const std::optional<size_t> place = place_of_kept_axis(original, axis);
    if (trial.from[axis] != original.from[axis] && place && target[*place] > 0 && !is_ambiguous) {
      return true;
    }
  }
  return false;
}

class HolderSearch {
 public:
  HolderSearch(const Evaluation& original, const Evaluation& trial,
               const std::vector<VariedSize>& varied)
      : original_(&original), trial_(&trial), varied_(&varied) {
    for (const auto& [node, cause] : trial.failures()) {
      failures_.emplace(node, cause);
    }
    for (const InferenceFailure& failure : original.failures()) {
      if (original.may_run(*failure.node)) {
        failures_.erase(failure.node);
      }
    }
    for (const VariedSize& size : varied) {
      affected_.insert(size.input);
    }
  }

  std::optional<InferenceFailure> search(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      const bool is_affected = std::ranges::any_of(
          values_read_by(node), [&](const Value* value) { return affected_.contains(value); });
      if (!is_affected || !trial_->may_run(node)) {
        continue;
      }
      affected_.insert(node.outputs().begin(), node.outputs().end());
      for (const Graph* const subgraph : subgraphs_of(node)) {
        affected_.insert(subgraph->inputs().begin(), subgraph->inputs().end());
        if (std::optional<InferenceFailure> holder = search(*subgraph)) {
          return holder;
        }
      }
      if (std::string cause = fault_of(node); !cause.empty()) {
        return InferenceFailure{&node, std::move(cause)};
      }
    }
    return std::nullopt;
  }

 private:
  /// For a Reshape of something whose shape cannot be inferred, such as a plugin's result.
  bool names_an_old_size(const Shape& target) const {
    const bool is_rigid = std::ranges::all_of(target, [](int64_t size) { return size > 0; });
    return target.size() > 1 && std::ranges::any_of(*varied_, [&](const VariedSize& size) {
             return (size.axis < target.size() && target[size.axis] == size.original) ||
                    (is_rigid && size.original > 1 && std::ranges::count(target, size.original));
           });
  }

  std::string fault_of(const Node& node) const {
    if (const auto failure = failures_.find(&node); failure != failures_.end()) {
      return failure->second;
    }
    if (!node.is("Reshape") && !node.is("Resize")) {
      return "";
    }
    const std::optional<Passage> before = passage_of(node, *original_);
    const std::optional<Passage> after = passage_of(node, *trial_);
    const auto change = [&] {
      return fmt::format("it would turn {} into {}", format_shape(after->from),
                         format_shape(after->to));
    };
    if (node.is("Resize")) {
      const auto keeps_batch = [](const Passage& each) {
        return each.from.size() < 3 || each.to.empty() || each.from.front() == each.to.front();
      };
      return before && after && keeps_batch(*before) && !keeps_batch(*after) ? change() : "";
    }
    const std::optional<Shape> target = constant_shape(node, *trial_);
    if (!target || target != constant_shape(node, *original_)) {
      return "";
    }
    if (before && after) {
      return spills_into_another_axis(*target, *before, *after) ? change() : "";
    }
    const bool is_unknown = !trial_->fact(node.input(0)).type.fixed_shape();
    return is_unknown && names_an_old_size(*target)
               ? "its shape is the constant " + format_shape(*target)
               : "";
  }

  const Evaluation* original_;
  const Evaluation* trial_;
  const std::vector<VariedSize>* varied_;
  std::unordered_map<const Node*, std::string> failures_;  ///< Those that the trial brought.
  std::unordered_set<const Value*> affected_;
};

}  // namespace

std::optional<InferenceFailure> find_size_holder(const Graph& graph, const Evaluation& original,
                                                 const Evaluation& trial,
                                                 const std::vector<VariedSize>& varied) {
  return HolderSearch(original, trial, varied).search(graph);
}

}  // namespace graftwork::surgery
