// Keras 2's calls that TensorFlow itself writes as a short formula.

#include <cmath>
#include <numbers>

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "convert/rules.h"

namespace graftwork::keras {
namespace {

Expr sum_of(const Expr& x, const Integers& axes, bool keeps_axes = false) {
  return reduce("ReduceSum", x, axes, keeps_axes);
}

Expr total_of(const Expr& x) { return sum_of(as_vector(x), {0}); }

Expr length_along(Called call, const Expr& x, std::string_view axes) {
  return op("Sqrt", {sum_of(x * x, call.integers(axes, axes_between(0, x.rank())), true)});
}

Outputs clipped_by_norm(Called call) {
  const Expr limit = call.floats(1, "clip_norm");
  return call.floats() * limit / maximum(length_along(call, call.floats(), "axes"), limit);
}

Outputs with_unit_norm(Called call) {
  if (call.setting("ord").text() != "euclidean" && call.has("ord")) {
    throw bad_setting("ord", call.setting("ord"));
  }
  const Expr length = length_along(call, call.floats(), "axis");
  return Exprs{call.floats() / length, length};
}

Rule ordering(std::string_view classes, const char* comparison) {
  return operation(classes, [=](Called call) {
    const Expr x = as_vector(call.tensor());
    return !reduce_any(!op(comparison, {slice(x, 0, 0, -1), slice(x, 0, 1)}), {0}, false);
  });
}

Rule segment_average(std::string_view classes, double exponent) {
  return operation(classes, [=](Called call) {
    const auto summed = [&](const Expr& x) {
      return tensorflow("UnsortedSegmentSum", {x, call.optional(1, "segment_ids", DType::Int64),
                                               call.optional(2, "num_segments", DType::Int64)});
    };
    const Expr x = call.floats();
    return summed(x) / power(maximum(summed(expand(x.like(1), shape_of(x))), 1), exponent);
  });
}

Outputs polynomial(Called call) {
  const Expr x = call.floats(1, "x");
  Expr y = expand(x.like(0), shape_of(x));
  for (const Expr& coefficient : call.items(0, "coeffs")) {
    y = y * x + cast(coefficient, x.dtype());
  }
  return y;
}

Outputs running_log_sum(Called call) {
  const int64_t axis = call.integer("axis", 0);
  const Expr x = move_axis(call.floats(), axis, -1);
  const Expr own = unsqueeze(positions(x, x.rank() - 1), {1});
  const Expr ahead = (positions(x, x.rank() - 1) - own) * (call.flag("reverse") ? -1 : 1);
  const Expr terms =
      where(call.flag("exclusive") ? ahead < 0 : ahead <= 0, unsqueeze(x, {-2}), -HUGE_VAL);
  return move_axis(
      maximum(reduce("ReduceLogSumExp", terms, {-1}), std::numeric_limits<float>::lowest()), -1,
      axis);
}

Outputs confusions(Called call) {
  const Expr labels = as_vector(as_int64(call.tensor(0, "labels")));
  const Expr predictions = as_vector(as_int64(call.tensor(1, "predictions")));
  const Expr count = call.has("num_classes")
                         ? as_vector(call.sizes("num_classes"))
                         : convert::length_to_hold(concat({labels, predictions}));
  const auto one_hot = [&](const Expr& x) {
    return cast(equal(unsqueeze(x, {1}), iota(count)), DType::Int64);
  };
  return cast(matmul(swap_last_axes(one_hot(labels)), one_hot(predictions)),
              call.dtype("dtype", DType::Int32));
}

Rule loss(std::string_view classes, Expr (*formula)(Called, const Expr&, const Expr&)) {
  return operation(classes, [=](Called call) {
    return formula(call, call.floats(0, "labels targets"), call.floats(1, "logits log_input"));
  });
}

Expr weighted_cross_entropy(Called call, const Expr& labels, const Expr& logits) {
  const Expr weight = call.optional(2, "pos_weight", logits.dtype());
  const Expr surprise = tensorflow("Softplus", {-logits});
  return (1 - labels) * logits +
         (weight.is_given() ? (1 + (weight - 1) * labels) * surprise : surprise);
}

Expr class_cross_entropy(const Expr& shares, const Expr& logits, int64_t axis) {
  return -sum_of(shares * op("LogSoftmax", {logits}, {{"axis", axis}}), {axis});
}

Outputs identity_matrices(Called call) {
  const Expr rows = call.optional(0, "num_rows", DType::Int64);
  const Expr columns = call.has("num_columns") ? call.sizes("num_columns") : rows;
  const Expr one =
      cast(equal(unsqueeze(iota(rows), {1}), iota(columns)), call.dtype("dtype", DType::Float32));
  return call.has("batch_shape") ? expand(one, concat({call.sizes("batch_shape"), shape_of(one)}))
                                 : one;
}

Expr global_norm_of(const Exprs& tensors) {
  Exprs squares;
  for (const Expr& x : tensors) {
    squares.push_back(total_of(x * x));
  }
  return op("Sqrt", {op("Sum", squares)});
}

Outputs clipped_by_global_norm(Called call) {
  Exprs results = call.items();
  const Expr norm = call.has("use_norm") ? call.floats(2, "use_norm") : global_norm_of(results);
  const Expr limit = cast(call.floats(1, "clip_norm"), norm.dtype());
  // A norm that is not finite makes all NaN, as in TensorFlow.
  const Expr scale = limit / maximum(norm, limit) + norm * 0;
  for (Expr& x : results) {
    x = x * scale;
  }
  results.push_back(norm);
  return results;
}

Outputs weighted_moments(Called call) {
  const Expr x = call.floats();
  const Integers axes = call.integers("axes");
  const Expr weights = expand(call.floats(2, "frequency_weights"), shape_of(x));
  const auto average = [&](const Expr& values) {
    return tensorflow("DivNoNan",
                      {sum_of(values * weights, axes, true), sum_of(weights, axes, true)});
  };
  const Expr mean = average(x);
  const Expr variance = average(power(x - mean, 2));
  return call.flag("keepdims keep_dims") ? Exprs{mean, variance}
                                         : Exprs{squeeze(mean, axes), squeeze(variance, axes)};
}

/// Erosion is the dilation of the negated image by the turned filter.
Rule morphology(std::string_view classes, bool erodes) {
  return operation(classes, [=](Called call) {
    const Expr given = call.floats(1, "filters filter kernel");
    const Expr filter = erodes ? flip(given, {0, 1}) : given;
    const Expr x = call.floats() * (erodes ? -1 : 1);
    const Attributes window = {
        {"ksizes", Integers{1, filter.fixed_size(0), filter.fixed_size(1), 1}},
        {"strides", call.integers("strides")},
        {"rates", call.integers("dilations rates")},
        {"padding", call.text("padding")}};
    call.setting("data_format");
    const auto patches_in = [&](const Expr& images) {
      const Expr flat = tensorflow("ExtractImagePatches", {images}, window);
      return reshape(flat, concat({sizes_of(flat, 0, 3), shape_of(filter)}));
    };
    const Expr is_inside = patches_in(expand(x.like(1), shape_of(x))) > 0;
    return reduce("ReduceMax", where(is_inside, patches_in(x) + filter, -HUGE_VAL), {3, 4}) *
           (erodes ? -1 : 1);
  });
}

}  // namespace

Rules formula_operations() {
  return {
      loss("tf.nn.log_poisson_loss",
           [](Called call, const Expr& targets, const Expr& logs) {
             call.require_off("compute_full_loss");
             return op("Exp", {logs}) - logs * targets;
           }),
      loss("tf.compat.v1.nn.sigmoid_cross_entropy_with_logits "
           "tf.nn.sigmoid_cross_entropy_with_logits tf.nn.weighted_cross_entropy_with_logits",
           weighted_cross_entropy),
      loss("tf.compat.v1.nn.softmax_cross_entropy_with_logits_v2 "
           "tf.nn.softmax_cross_entropy_with_logits",
           [](Called call, const Expr& labels, const Expr& logits) {
             return class_cross_entropy(labels, logits, call.integer("axis", -1));
           }),
      loss("tf.compat.v1.nn.sparse_softmax_cross_entropy_with_logits "
           "tf.nn.sparse_softmax_cross_entropy_with_logits",
           [](Called /*call*/, const Expr& labels, const Expr& logits) {
             const Expr chosen =
                 equal(unsqueeze(as_int64(labels), {-1}), iota(size_of(logits, -1)));
             return class_cross_entropy(cast(chosen, logits.dtype()), logits, -1);
           }),
      operation("tf.clip_by_global_norm", clipped_by_global_norm),
      operation("tf.clip_by_norm", clipped_by_norm),
      operation("tf.eye", identity_matrices),
      operation("tf.linalg.global_norm", [](Called call) { return global_norm_of(call.items()); }),
      operation("tf.compat.v1.nn.weighted_moments tf.nn.weighted_moments", weighted_moments),
      morphology("tf.compat.v1.nn.dilation2d tf.nn.dilation2d", false),
      morphology("tf.compat.v1.nn.erosion2d tf.nn.erosion2d", true),
      operation("tf.linalg.normalize", with_unit_norm),
      operation("tf.math.confusion_matrix", confusions),
      operation("tf.math.cumulative_logsumexp", running_log_sum),
      operation("tf.math.lbeta",
                [](Called call) {
                  return sum_of(tensorflow("Lgamma", {call.floats()}), {-1}) -
                         tensorflow("Lgamma", {sum_of(call.floats(), {-1})});
                }),
      operation("tf.math.polyval", polynomial),
      operation("tf.compat.v1.math.scalar_mul tf.math.scalar_mul",
                [](Called call) { return op("Mul", call.promoted({"scalar", "x"})); }),
      operation("tf.math.zero_fraction",
                [](Called call) {
                  return reduce("ReduceMean", as_vector(to_float(equal(call.tensor(), 0))), {0});
                }),
      ordering("tf.math.is_non_decreasing", "LessOrEqual"),
      ordering("tf.math.is_strictly_increasing", "Less"),
      segment_average("tf.math.unsorted_segment_mean", 1),
      segment_average("tf.math.unsorted_segment_sqrt_n", 0.5),
  };
}

}  // namespace graftwork::keras
