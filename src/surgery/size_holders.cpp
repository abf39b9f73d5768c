#include "surgery/size_holders.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "internal/base/limits.h"

namespace graftwork::surgery {
namespace {

// The first few places are often meant as they are, whatever the size.
constexpr int64_t kLastUsualIndex = 2;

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

/// A constant list that is an input of the node or, in older opsets, an attribute.
Shape constant_list(const Node& node, size_t slot, std::string_view name, const Inference& facts) {
  const std::optional<Tensor>& list = facts.fact(node.input(slot)).constant;
  return list && is_integer(list->dtype()) ? list->leading_integers(limits::kRank)
                                           : node.attribute_or(name, Shape());
}

/// An axis that a Gather or a Slice selects along, and a place that it counts from the front.
struct Place {
  int64_t axis = 0;
  int64_t index = 0;
  bool operator==(const Place&) const = default;
};

std::vector<Place> places_of(const Node& node, const Inference& facts) {
  if (node.is("Gather")) {
    const Shape indices = constant_list(node, 1, "", facts);
    return indices.size() == 1
               ? std::vector<Place>{{node.attribute_or<int64_t>("axis", 0), indices.front()}}
               : std::vector<Place>();
  }
  const Shape axes = constant_list(node, 3, "axes", facts);
  std::vector<Place> places;
  for (const Shape& list :
       {constant_list(node, 1, "starts", facts), constant_list(node, 2, "ends", facts)}) {
    for (size_t at = 0; at < list.size(); ++at) {
      places.push_back({at < axes.size() ? axes[at] : static_cast<int64_t>(at), list[at]});
    }
  }
  return places;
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

  /// An exporter writes `x[:, x.shape[1] - 1]` with the size that it saw.
  std::string old_end_in(const Node& selection) const {
    const auto before = original_->fact(selection.input(0)).type.fixed_shape();
    const auto after = trial_->fact(selection.input(0)).type.fixed_shape();
    const std::vector<Place> places = places_of(selection, *trial_);
    if (!before || !after || before->size() != after->size() ||
        places != places_of(selection, *original_)) {
      return "";
    }
    for (const auto& [given_axis, index] : places) {
      const auto axis =
          static_cast<size_t>(given_axis + (given_axis < 0 ? std::ssize(*before) : 0));
      if (axis < before->size() && (*before)[axis] != (*after)[axis] && index > kLastUsualIndex &&
          (index == (*before)[axis] || index + 1 == (*before)[axis])) {
        return fmt::format("it would still select at {} of {}", index, (*after)[axis]);
      }
    }
    return "";
  }

  /// Whether a Resize to constant sizes used to keep the batch, undo a stride, or restore the size
  /// of an input. One that did none of that may well be there to take any size.
  bool resizes_to_an_old_size(const Passage& before, const Passage& after) const {
    const size_t rank = before.from.size();
    if (rank < 3 || before.to.size() != rank || after.from.size() != rank ||
        after.to.size() != rank) {
      return false;
    }
    for (size_t axis = 2; axis < rank; ++axis) {
      const int64_t from = before.from[axis];
      const int64_t to = before.to[axis];
      const bool restores = std::ranges::any_of(*varied_, [&](const VariedSize& size) {
        return size.axis == axis && size.original == to;
      });
      const bool undoes_stride = from > 0 && to % from == 0 && after.from[axis] != from;
      if (to > from && to == after.to[axis] && (restores || undoes_stride)) {
        return true;
      }
    }
    return before.from.front() == before.to.front() && after.from.front() != after.to.front();
  }

  std::string fault_of(const Node& node) const {
    if (const auto failure = failures_.find(&node); failure != failures_.end()) {
      return failure->second;
    }
    if (node.is("Gather") || node.is("Slice")) {
      return old_end_in(node);
    }
    if (!node.is("Reshape") && !node.is("Resize")) {
      return "";
    }
    const std::optional<Passage> before = passage_of(node, *original_);
    const std::optional<Passage> after = passage_of(node, *trial_);
    if (node.is("Resize")) {
      return before && after && resizes_to_an_old_size(*before, *after)
                 ? "its result would stay " + format_shape(after->to)
                 : "";
    }
    const std::optional<Shape> target = constant_shape(node, *trial_);
    if (!target || target != constant_shape(node, *original_)) {
      return "";
    }
    if (before && after) {
      return spills_into_another_axis(*target, *before, *after)
                 ? fmt::format("it would turn {} into {}", format_shape(after->from),
                               format_shape(after->to))
                 : "";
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
