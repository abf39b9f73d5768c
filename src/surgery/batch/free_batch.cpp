#include <fmt/format.h>

#include <algorithm>

#include "graftwork/tensor/measure.h"
#include "internal/formats/onnx/schema.h"
#include "internal/graph/operators.h"
#include "internal/rewrite/rewriter.h"
#include "internal/surgery/inline.h"
#include "internal/tensor/assemble.h"
#include "surgery/batch/batch_tracker.h"

namespace graftwork::surgery {
namespace {

using namespace rewrite;

/// The facts are those of one trial, so a size that looks constant here need not be. The rules
/// therefore change one element of a list, and leave it to the model to compute the others.
class BatchRules {
 public:
  BatchRules(Model& model, const Batch& batch, const BatchTracker& tracker)
      : input_(model.graph->find_value(batch.axes.begin()->first)),
        axis_(static_cast<int64_t>(batch.axes.begin()->second)),
        size_(batch.size),
        tracker_(&tracker) {}

  RuleResult operator()(RuleMatch& match) const {
    const Node& node = match.root();
    Exprs inputs = match.inputs();
    if (node.is("Reshape")) {
      free_target(node, inputs);
    } else if (const auto place = tracker_->place_in(node.input(0));
               place && is_one_of(node, {"Expand", "Resize", "Slice", "Gather", "GatherND"})) {
      free_selection(node, *place, inputs);
    } else if (node.is("Expand")) {
      expand_one_sample(node, inputs);
    } else {
      if (node.is("ScatterND") &&
          (has_batch_first(node.input(0)) || has_batch_first(node.input(2)))) {
        index_each_sample(node, size_, inputs);
      }
      repeat_operands(node, inputs);
    }
    return std::ranges::equal(inputs, node.inputs(), {}, &Expr::value) ? RuleResult()
                                                                       : match.root_with(inputs);
  }

 private:
  /// What `old_size` is at the batch of a run, as a vector.
  Expr scaled(Builder& builder, int64_t old_size) const {
    const Expr x = builder.expr(input_);
    const Expr batch = gather(shape_of(x), x.ints({axis_}));
    const int64_t factor = old_size / size_;
    return factor == 1 ? batch : batch * static_cast<double>(factor);
  }

  static Expr with_element(const Expr& list, int64_t index, const Expr& element) {
    const int64_t count = list.fixed_size(0);
    Exprs parts = {element};
    if (index != 0) {
      parts.insert(parts.begin(), slice(list, 0, 0, index));
    }
    if (index + 1 != count) {
      parts.push_back(slice(list, 0, index + 1));
    }
    return concat(parts);
  }

  /// Whether that element of a list is the same at any batch.
  bool is_baked(const Expr& list, int64_t index) const {
    const std::optional<Tensor>& old = tracker_->original().fact(list.value()).constant;
    return old && list.constant() && std::cmp_less(index, old->element_count()) &&
           old->leading_integers(index + 1).back() == list.integers().at(index);
  }

  bool has_batch_first(const Value* value) const {
    const std::optional<BatchPlace> place = tracker_->place_in(value);
    return place && place->axis == 0 && tracker_->old_shape(value).front() == size_;
  }

  /// Whether all samples get the same of it: it has no batch, or is one sample repeated.
  bool is_alike_for_all(const Expr& x) const {
    const std::optional<Tensor> all = has_batch_first(x.value()) ? x.constant() : std::nullopt;
    const auto sample = [&](int64_t index) {
      return take_tensor(*all, Tensor::from_integers(Integers{index}), 0);
    };
    return tracker_->lacks_batch(x.value()) || repeated_->contains(x.value()) ||
           (all && compare_tensors(sample(0), sample(size_)).differing == 0);
  }

  /// A constant for the old batch, such as an initial state, that is expanded to that of the run.
  void expand_one_sample(const Node& expand, Exprs& inputs) const {
    const Shape shape = tracker_->old_shape(expand.input(0));
    const Expr target = inputs.at(1);
    for (int64_t axis = 0; size_ != 1 && inputs[0].constant() && axis < std::ssize(shape); ++axis) {
      const int64_t index = axis + target.fixed_size(0) - std::ssize(shape);
      if (shape[axis] == size_ && index >= 0 && target.element(index) > size_) {
        inputs[0] = slice(inputs[0], axis, 0, 1);
        return;
      }
    }
  }

  void free_target(const Node& reshape, Exprs& inputs) const {
    const Shape old_result = tracker_->old_shape(reshape.output(0));
    std::optional<BatchPlace> place = tracker_->place_after_reshaping(reshape);
    // Behind an operator that inference does not know, the batch is taken to come first.
    if (tracker_->old_shape(reshape.input(0)).empty() && !inputs.at(0).has_rank() &&
        inputs.at(1).element(0) == size_) {
      inputs[1] = with_element(inputs[1], 0, scaled(inputs[1].builder(), size_));
      return;
    }
    const auto index = static_cast<int64_t>(place.value_or(BatchPlace()).axis);
    const std::optional<BatchPlace> taken = tracker_->place_in(reshape.output(0));
    if (!place || (taken && taken->axis == place->axis) || !is_baked(inputs.at(1), index)) {
      return;
    }
    const Expr target = inputs[1];
    const bool has_rest = std::ranges::count(target.integers(), -1) != 0;
    inputs[1] =
        with_element(target, index,
                     has_rest ? scaled(target.builder(), old_result.at(index)) : target.ints({-1}));
  }

  void free_selection(const Node& node, BatchPlace place, Exprs& inputs) const {
    const Expr x = inputs.at(0);
    const auto axis = static_cast<int64_t>(place.axis);
    const int64_t old_size = tracker_->old_shape(x.value()).at(axis);
    const auto holds_old_size = [&](size_t slot, int64_t index) {
      return slot < inputs.size() && inputs[slot].is_given() && index >= 0 &&
             is_baked(inputs[slot], index) && inputs[slot].element(index) == old_size;
    };
    if (node.is("Expand")) {
      if (const int64_t index = axis + inputs.at(1).fixed_size(0) - x.rank();
          old_size != 1 && holds_old_size(1, index)) {
        inputs[1] = with_element(inputs[1], index, x.ints({1}));
      }
    } else if (node.is("Resize") && node.attribute("axes") == nullptr && holds_old_size(3, axis)) {
      inputs[3] = with_element(inputs[3], axis, scaled(x.builder(), old_size));
    } else if (node.is("Slice") && inputs.size() >= 3) {
      const bool has_axes = inputs.size() > 3 && inputs[3].is_given();
      const Integers axes =
          has_axes ? inputs[3].integers() : axes_between(0, inputs[1].fixed_size(0));
      for (int64_t index = 0; index < std::ssize(axes); ++index) {
        if (x.axis(axes[index]) == axis && inputs[1].element(index) == 0 &&
            holds_old_size(2, index)) {
          inputs[2] = with_element(inputs[2], index, cast(x.ints({INT32_MAX}), inputs[2].dtype()));
        }
      }
    } else if (is_one_of(node, {"Gather", "GatherND"}) && axis == 0 && place.outer == 1) {
      index_each_sample(node, old_size, inputs);
    }
  }

  /// Indices that each sample computes, and joins with a constant for which sample it is.
  bool has_baked_samples(const Expr& indices) const {
    const Node* const maker = indices.value()->producer();
    if (!has_batch_first(indices.value()) || indices.constant() || maker == nullptr ||
        !is_one_of(*maker, {"Add", "Concat"})) {
      return false;
    }
    const auto parts = maker->inputs().first(maker->is("Add") ? maker->inputs().size() : 1);
    return std::ranges::any_of(parts, [&](Value* part) {
      const Expr x = indices.builder().expr(part);
      return (x.constant() || repeated_->contains(part)) && x.rank() == indices.rank() &&
             is_alike_for_all(x);
    });
  }

  /// `mask[arange(batch), positions]` is exported with the indices of the old batch's samples.
  void index_each_sample(const Node& node, int64_t old_size, Exprs& inputs) const {
    const Expr indices = inputs.at(1);
    const Shape shape = tracker_->old_shape(indices.value());
    const bool picks_whole_samples = shape.size() == 1 && old_size == size_;
    if (shape.empty() || shape.front() != size_ || picks_whole_samples ||
        (shape.size() == 1 && !node.is("Gather")) ||
        node.attribute_or<int64_t>(node.is("Gather") ? "axis" : "batch_dims", 0) != 0) {
      return;
    }
    const bool are_alike = is_alike_for_all(indices);
    if (!are_alike && !has_baked_samples(indices)) {
      return;
    }
    const Expr batch = scaled(indices.builder(), size_);
    Expr offsets = unsqueeze(iota(batch), axes_between(1, std::ssize(shape)));
    if (old_size != size_) {
      offsets = offsets * (gather(shape_of(inputs[0]), batch.ints({0})) / batch);
    }
    if (!node.is("Gather")) {
      Integers first_only(shape.back());
      first_only.front() = 1;
      offsets = offsets * batch.ints(first_only);
    }
    inputs[1] = as_int64(are_alike ? slice(indices, 0, 0, 1) : indices) + offsets;
  }

  static std::optional<int64_t> batch_axis_of_state(const Node& recurrent, size_t slot) {
    if (slot < 4 || slot > 6) {
      return std::nullopt;
    }
    return slot == 4 || recurrent.attribute_or<int64_t>("layout", 0) != 0 ? 0 : 1;
  }

  /// The updates have the indices' axes in place of those that the indices pick along.
  std::optional<int64_t> scattered_axis(const Node& scatter, size_t slot, int64_t axis) const {
    if (slot == 1) {
      return std::nullopt;
    }
    const Shape indices = tracker_->old_shape(scatter.input(1));
    const int64_t shift =
        indices.empty() || axis == 0 ? 0 : std::ssize(indices) - 1 - indices.back();
    return axis + (slot == 0 ? -shift : shift);
  }

  /// The axis of an operand that must have the batch, which is at `axis` of the `leader`.
  std::optional<int64_t> axis_to_match(const Node& node, size_t slot, const Value* leader,
                                       int64_t axis) const {
    const Shape shape = tracker_->old_shape(node.input(slot));
    const Shape leading = tracker_->old_shape(leader);
    std::optional<int64_t> own;
    if (is_one_of(node, {"RNN", "GRU", "LSTM"})) {
      own = batch_axis_of_state(node, slot);
    } else if (node.is("ScatterND")) {
      own = scattered_axis(node, slot, axis);
    } else if (node.is("Concat")) {
      const auto joined = node.attribute_or<int64_t>("axis", 1);
      own = joined != axis && joined + std::ssize(shape) != axis ? std::optional(axis) : own;
    } else if (is_one_of(node, {"GatherElements", "ScatterElements", "GridSample", "Attention"}) ||
               (node.is("RotaryEmbedding") && (slot == 3 || node.input(3) == nullptr))) {
      own = axis;
    } else if (leading[axis] != 1 &&
               is_one_of(node, {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal",
                                "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Where", "Min",
                                "Max", "Sum", "MatMul"})) {
      const bool is_of_a_matrix = node.is("MatMul") && axis + 2 >= std::ssize(leading);
      own = is_of_a_matrix ? own : axis + std::ssize(shape) - std::ssize(leading);
    }
    return own && *own >= 0 && *own < std::ssize(shape) && shape[*own] == leading[axis]
               ? own
               : std::nullopt;
  }

  /// A class token, an initial state or a mask that was folded for the old batch.
  void repeat_operands(const Node& node, Exprs& inputs) const {
    const auto leader = std::ranges::find_if(
        node.inputs(), [&](const Value* input) { return tracker_->place_in(input).has_value(); });
    const auto place = leader != node.inputs().end() ? tracker_->place_in(*leader) : std::nullopt;
    for (size_t slot = 0; place && place->outer == 1 && slot < inputs.size(); ++slot) {
      // Only the first sample of an operand is kept, and an input's samples may differ.
      const bool is_uniform = size_ == 1 || (inputs[slot].is_given() && inputs[slot].constant());
      const std::optional<int64_t> axis =
          is_uniform && tracker_->lacks_batch(node.input(slot))
              ? axis_to_match(node, slot, *leader, static_cast<int64_t>(place->axis))
              : std::nullopt;
      if (axis) {
        const Expr all = inputs[slot];
        const int64_t each = all.fixed_size(*axis) / size_;
        const Expr first = size_ == 1 ? all : slice(all, *axis, 0, each);
        const Expr counts =
            with_element(all.ints(Integers(all.rank(), 1)), *axis, scaled(all.builder(), size_));
        inputs[slot] = op(each == 1 ? "Expand" : "Tile", {first, counts});
        repeated_->insert(inputs[slot].value());
      }
    }
  }

  Value* input_;
  int64_t axis_;
  int64_t size_;
  const BatchTracker* tracker_;
  std::shared_ptr<std::set<const Value*>> repeated_ = std::make_shared<std::set<const Value*>>();
};

std::optional<Error> find_loss(const Model& model, const Batch& batch,
                               const BatchTracker& tracker) {
  for (const Node& node : model.graph->nodes()) {
    if (!is_one_of(node, {"Shape", "Size", "CastLike"}) && tracker.lacks_batch(node.output(0)) &&
        std::ranges::any_of(node.inputs(), [&](const Value* input) {
          return tracker.place_in(input).has_value();
        })) {
      return Error(ErrorCode::InvalidInput,
                   fmt::format("holds axis {} of '{}' at {}: it picks or mixes samples; keep that "
                               "size, or export the model with it free",
                               batch.axes.begin()->second, batch.axes.begin()->first, batch.size),
                   {}, describe(node));
    }
  }
  return std::nullopt;
}

}  // namespace

FreedBatch free_batch(Model& model, const Batch& batch, const RuntimeOptions& runtime) {
  NameSupply names(model);
  import_opsets_of_functions(model);
  inline_calls(model, names, names_a_plugin);
  BatchTracker tracker(model, batch, runtime);
  const Rule rule = {
      .name = "free-batch", .pattern = AnyNode(), .rewrite = BatchRules(model, batch, tracker)};
  FreedBatch changes = {
      apply_rules(model, {&rule, 1}, names, tracker.trial(), [&](const Node& node) {
        tracker.follow(node);
      }).total_fired()};
  for (const Value* const output : model.graph->outputs()) {
    if (tracker.trial().fact(output).constant) {
      changes.outputs_of_sizes.insert(output->name());
    } else if (const std::optional<BatchPlace> place = tracker.place_in(output)) {
      changes.outputs.emplace(output->name(), *place);
    } else if (tracker.lacks_batch(output)) {
      changes.outputs_without_batch.insert(output->name());
    }
  }
  changes.loss = find_loss(model, batch, tracker);
  return changes;
}

}  // namespace graftwork::surgery
