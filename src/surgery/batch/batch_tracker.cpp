#include "surgery/batch/batch_tracker.h"

#include <algorithm>

#include "internal/graph/operators.h"

namespace graftwork::surgery {
namespace {

// No layer is likely to have it as a factor by chance.
constexpr int64_t kTrialFactor = 11;

constexpr int64_t kOtherFreeSize = 64;

int64_t elements_before(const Shape& shape, size_t axis) {
  const std::span sizes = std::span(shape).first(axis);
  return static_cast<int64_t>(count_elements({sizes.begin(), sizes.end()}));
}

}  // namespace

BatchTracker::BatchTracker(Model& model, const Batch& batch, const RuntimeOptions& runtime)
    : size_(batch.size) {
  for (Value* const input : model.graph->inputs()) {
    declared_.emplace_back(input, input->type);
    for (size_t axis = 0; input->type.shape && axis < input->type.shape->size(); ++axis) {
      Dimension& size = (*input->type.shape)[axis];
      size.size = size.is_fixed() ? size.size : kOtherFreeSize;
    }
  }
  const EvaluationOptions options = {
      .first_iteration_only = true, .is_trial = true, .runtime = runtime};
  original_ = std::make_unique<Evaluation>(model, options);
  for (const auto& [name, axis] : batch.axes) {
    if (auto& shape = model.graph->find_value(name)->type.shape) {
      (*shape)[axis].size = kTrialFactor * size_;
    }
  }
  trial_ = std::make_unique<Evaluation>(model, options);
}

BatchTracker::~BatchTracker() {
  for (auto& [input, type] : declared_) {
    input->type = std::move(type);
  }
}

Shape BatchTracker::old_shape(const Value* value) const {
  return original_->fact(value).type.fixed_shape().value_or(Shape());
}

std::optional<size_t> BatchTracker::axis_in(const Value* value) const {
  const Shape before = old_shape(value);
  const Shape after = trial_->fact(value).type.fixed_shape().value_or(Shape());
  for (size_t axis = 0; before.size() == after.size() && axis < before.size(); ++axis) {
    if (before[axis] != after[axis]) {
      return after[axis] / kTrialFactor == before[axis] ? std::optional(axis) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<BatchPlace> BatchTracker::place_in(const Value* value) const {
  const std::optional<size_t> axis = axis_in(value);
  const auto outer = outers_.find(value);
  return axis ? std::optional(BatchPlace{*axis, outer != outers_.end() ? outer->second : 1})
              : std::nullopt;
}

bool BatchTracker::lacks_batch(const Value* value) const {
  const std::optional<Shape> shape = original_->fact(value).type.fixed_shape();
  return shape && shape == trial_->fact(value).type.fixed_shape();
}

/// A batch of one fits in several places. An axis of its own is best. Then comes the last that it
/// can lead, as it does heads, but not the very last, which has the features.
std::optional<BatchPlace> BatchTracker::place_after_reshaping(const Node& node) const {
  const std::optional<BatchPlace> from = place_in(node.input(0));
  const Shape to = old_shape(node.output(0));
  if (!from || std::ranges::count(to, 0) != 0) {
    return std::nullopt;
  }
  const int64_t before = elements_before(old_shape(node.input(0)), from->axis) * from->outer;
  const std::optional<size_t> taken = axis_in(node.output(0));
  const auto merit = [&](const BatchPlace& place) {
    const bool is_own = to[place.axis] == size_;
    return std::tuple(is_own, place.axis == taken, is_own && place.axis == from->axis,
                      is_own || place.axis + 1 != to.size(),
                      static_cast<int64_t>(place.axis) * (is_own ? -1 : 1));
  };
  std::optional<BatchPlace> best;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const int64_t passed = elements_before(to, axis);
    const BatchPlace place = {axis, before / passed};
    const bool fits = before != 0 && before % passed == 0 && to[axis] % (place.outer * size_) == 0;
    if (fits && (!best || merit(place) > merit(*best))) {
      best = place;
    }
  }
  return best;
}

void BatchTracker::follow(const Node& node) {
  trial_->infer_new(node);
  if (is_one_of(node, {"Reshape", "Flatten"}) && axis_in(node.output(0))) {
    const std::optional<BatchPlace> from = place_in(node.input(0));
    const int64_t passed =
        elements_before(old_shape(node.output(0)), axis_in(node.output(0)).value_or(0));
    if (from && passed != 0) {
      const int64_t before = elements_before(old_shape(node.input(0)), from->axis) * from->outer;
      outers_[node.output(0)] = std::max<int64_t>(before / passed, 1);
    }
    return;
  }
  for (const Value* const output : node.outputs()) {
    const std::optional<size_t> axis = axis_in(output);
    for (const Value* const input : node.inputs()) {
      if (const std::optional<BatchPlace> from = place_in(input);
          axis && from && old_shape(input)[from->axis] == old_shape(output)[*axis]) {
        outers_.emplace(output, from->outer);
      }
    }
  }
}

}  // namespace graftwork::surgery
