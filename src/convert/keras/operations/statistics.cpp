// Losses, correlations, counts and ranges.

#include <numbers>

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "internal/surgery/queries.h"

namespace graftwork::keras {
namespace {

constexpr double kEpsilon = 1e-7;  // keras.backend.epsilon()

Expr log_of_share(const Expr& x) { return op("Log", {clip(x, kEpsilon, 1 - kEpsilon)}); }

/// Left out for shares. As Keras does, it goes back behind the activation that made them.
Expr logits_in(Called call, const char* activation) {
  const Expr x = call.floats(1, "output");
  const Expr given = call.flag("from_logits") ? x : Expr();
  return rules::made_by(x, activation) != nullptr ? rules::operand(x, 0) : given;
}

Outputs binary_cross_entropy(Called call) {
  const Expr target = call.floats(0, "target");
  const Expr x = call.floats(1, "output");
  const Expr logits = logits_in(call, "Sigmoid");
  return logits.is_given() ? tensorflow("Softplus", {logits}) - logits * target
                           : -(target * log_of_share(x) +
                               (1 - target) * op("Log", {1 - clip(x, kEpsilon, 1 - kEpsilon)}));
}

Outputs cross_entropy(Called call) {
  const Expr x = call.floats(1, "output");
  const int64_t axis = call.integer("axis", -1);
  const Expr logits = logits_in(call, "Softmax");
  const Expr logs = logits.is_given() ? op("LogSoftmax", {logits}, {{"axis", axis}})
                                      : log_of_share(x / reduce("ReduceSum", x, {axis}, true));
  return -reduce("ReduceSum", call.floats(0, "target") * logs, {axis});
}

Outputs sparse_cross_entropy(Called call) {
  const Expr x = call.floats(1, "output");
  const Expr target = as_int64(call.tensor(0, "target"));
  call.integer("axis", -1);  // Keras takes only the last.
  const Expr logits = logits_in(call, "Softmax");
  const Expr logs =
      op("LogSoftmax", {logits.is_given() ? logits : log_of_share(x)}, {{"axis", -1}});
  return -squeeze(
      op("GatherElements", {logs, target.rank() < x.rank() ? unsqueeze(target, {-1}) : target},
         {{"axis", -1}}),
      {-1});
}

Outputs peak_signal_to_noise(Called call) {
  const Expr gaps = call.floats() - call.floats(1, "x2 b");
  const double peak = call.real("max_val");
  const Integers axes = axes_between(call.is_from_tensorflow() ? gaps.rank() - 3 : 0, gaps.rank());
  return op("Log", {peak * peak / reduce("ReduceMean", gaps * gaps, axes)}) *
         (10 / std::numbers::ln10);
}

/// Each row is a variable.
Expr covariance(const Expr& x) {
  if (x.rank() == 0 || x.rank() > 2 || (x.rank() == 2 && x.size(0).value_or(1) == 1)) {
    throw unsupported("it needs a vector, or a matrix with a fixed number of rows above 1");
  }
  const Expr gaps = x - reduce("ReduceMean", x, {-1}, true);
  return matmul(gaps, x.rank() == 1 ? gaps : swap_last_axes(gaps)) /
         cast(as_scalar(size_of(x, -1)) - 1, x.dtype());
}

Outputs correlation_coefficients(Called call) {
  const Expr all = covariance(call.floats());
  if (all.rank() == 0) {
    return all / all;
  }
  const Expr deviations = op("Sqrt", {tensorflow("DiagPart", {all})});
  return clip(all / (unsqueeze(deviations, {1}) * deviations), -1, 1);
}

Outputs correlated(Called call) {
  const Expr x = call.floats();
  const Expr y = call.floats(1, "x2");
  const int64_t n = x.fixed_size(0);
  const int64_t m = y.fixed_size(0);
  const Expr full = as_vector(op("Conv", {reshape(x, {1, 1, n}), reshape(y, {1, 1, m})},
                                 {{"pads", Integers{m - 1, m - 1}}}));
  const std::string mode = call.text("mode", "valid");
  if (mode == "same") {
    const int64_t start = (std::min(n, m) - (n < m ? 0 : 1)) / 2;
    return slice(full, 0, start, start + std::max(n, m));
  }
  return mode == "full" ? full : slice(full, 0, std::min(n, m) - 1, std::max(n, m));
}

Outputs trapezoids(Called call) {
  const int64_t axis = call.integer("axis", -1);
  const Expr y = move_axis(call.floats(), axis, -1);
  Expr widths = y.like(call.real("dx", 1));
  if (const Expr given = call.optional(Call::kByKeyword, "x", y.dtype()); given.is_given()) {
    const Expr x = given.rank() == 1 ? given : move_axis(given, axis, -1);
    widths = slice(x, -1, 1) - slice(x, -1, 0, -1);
  }
  return reduce("ReduceSum", (slice(y, -1, 1) + slice(y, -1, 0, -1)) * widths * 0.5, {-1});
}

Outputs bin_counts(Called call) {
  const Expr given = as_int64(call.tensor());
  const Expr x = call.is_from_tensorflow() ? as_vector(given) : given;
  call.setting("dtype");
  call.require_off("binary_output");
  call.require_off("sparse");
  const Expr bins = iota(maximum(convert::length_to_hold(as_vector(x)),
                                 static_cast<double>(call.integer("minlength", 0))));
  const Expr hits = equal(unsqueeze(x, {-1}), bins);
  if (!call.has("weights")) {
    return cast(reduce("ReduceSum", cast(hits, DType::Int32), {-2}),
                call.dtype("dtype", DType::Int32));
  }
  const Expr weights = reshape(call.tensor(Call::kByKeyword, "weights"), shape_of(x));
  return reduce("ReduceSum", where(hits, unsqueeze(weights, {-1}), 0), {-2});
}

Expr evenly(const Expr& start, const Expr& stop, int64_t count, int64_t steps, int64_t axis) {
  const Expr shares = cast(iota(start.scalar(count)), start.dtype()) /
                      static_cast<double>(std::max<int64_t>(steps, 1));
  return move_axis(unsqueeze(start, {-1}) + unsqueeze(stop - start, {-1}) * shares, -1, axis);
}

Outputs histogram(Called call) {
  const Expr x = call.floats();
  const int64_t count = call.integer("bins", 10);
  const Expr range = call.optional(Call::kByKeyword, "range", x.dtype());
  const Expr low = range.is_given() ? take(range, 0) : reduce("ReduceMin", x, {0});
  const Expr high = range.is_given() ? take(range, 1) : reduce("ReduceMax", x, {0});
  const Expr margin = where(equal(low, high), 0.5, x.like(0));
  const Expr edges =
      concat({evenly(low - margin, high + margin, count, count, 0), as_vector(high + margin)});
  const Expr each = unsqueeze(x, {1});
  const Expr is_last = equal(iota(x.scalar(count)), static_cast<double>(count - 1));
  const Expr hits = (each >= slice(edges, 0, 0, -1)) &
                    ((each < slice(edges, 0, 1)) | (is_last & equal(each, slice(edges, 0, 1))));
  return Exprs{reduce("ReduceSum", cast(hits, x.dtype()), {0}), edges};
}

Outputs histogram_bins(Called call) {
  const Exprs both = call.promoted({"values", "value_range"});
  const auto count = static_cast<double>(call.integer("nbins", 100));
  const Expr range = as_floats(both[1]);
  const Expr shares = (as_floats(both[0]) - take(range, 0)) / (take(range, 1) - take(range, 0));
  call.setting("dtype");  // TensorFlow does not use it.
  return cast(clip(op("Floor", {count * shares}), 0, count - 1), DType::Int32);
}

Outputs sums_for_moments(Called call) {
  const Expr x = call.floats();
  const Integers axes = sorted_axes(x, call.integers("axes"));
  const Expr shift = call.optional(2, "shift", x.dtype());
  const Expr gaps = shift.is_given() ? x - shift : x;
  const bool keeps_axes = call.flag("keepdims keep_dims");
  return Exprs{cast(reduce("ReduceProd", gather(shape_of(x), x.ints(axes)), {0}), x.dtype()),
               reduce("ReduceSum", gaps, axes, keeps_axes),
               reduce("ReduceSum", gaps * gaps, axes, keeps_axes),
               shift.is_given() ? shift : x.like(0)};
}

Outputs moments_from_sums(Called call) {
  const Exprs sums = call.promoted({"counts", "mean_ss", "variance_ss"});
  const Expr mean = sums[1] / sums[0];
  const Expr shift = call.optional(3, "shift", mean.dtype());
  return Exprs{shift.is_given() ? mean + shift : mean, sums[2] / sums[0] - mean * mean};
}

Expr spaced(Called call, const Expr& start, const Expr& stop) {
  if (call.flag("retstep") || call.dtype("dtype", start.dtype()) != start.dtype()) {
    throw unsupported("it returns its step, or has a dtype of its own");
  }
  const int64_t count = call.integer("num", 50);
  return evenly(start, stop, count, count - (call.flag("endpoint", true) ? 1 : 0),
                call.integer("axis", 0));
}

Expr spaced(Called call) { return spaced(call, call.floats(0, "start"), call.floats(1, "stop")); }

Outputs spaced_by_ratio(Called call) {
  const auto log = [&](size_t place, const char* name) {
    return op("Log", {op("Abs", {call.floats(place, name)})});
  };
  const Expr sizes = op("Exp", {spaced(call, log(0, "start"), log(1, "stop"))});
  return sizes * unsqueeze(op("Sign", {call.floats(0, "start")}), {call.integer("axis", 0)});
}

Outputs unique_values(Called call) {
  const Expr x = as_vector(call.tensor());
  const Exprs found = ops("Unique", 4, {x}, {{"sorted", call.flag("sorted", true) ? 1 : 0}});
  Exprs results = {found[0]};
  for (size_t index = 1;
       const char* const flag : {"return_index", "return_inverse", "return_counts"}) {
    if (call.flag(flag)) {
      results.push_back(
          cast(index == 2 ? reshape(found[index], shape_of(call.tensor())) : found[index],
               DType::Int32));
    }
    ++index;
  }
  return results;
}

}  // namespace

Rules statistical_operations() {
  return {
      operation("ops.BinaryCrossentropy", binary_cross_entropy),
      operation("ops.Bincount tf.compat.v1.math.bincount tf.math.bincount", bin_counts),
      operation("ops.CategoricalCrossentropy", cross_entropy),
      operation("tf.histogram_fixed_width_bins", histogram_bins),
      operation("tf.nn.normalize_moments", moments_from_sums),
      operation("tf.compat.v1.nn.sufficient_statistics tf.nn.sufficient_statistics",
                sums_for_moments),
      operation("ops.Unique", unique_values),
      operation("ops.Corrcoef", correlation_coefficients),
      operation("ops.Correlate", correlated),
      operation("ops.Cov", [](Called call) { return covariance(call.floats()); }),
      operation("ops.Geomspace", spaced_by_ratio),
      operation("ops.Histogram", histogram),
      operation("ops.Linspace tf.linspace", [](Called call) { return spaced(call); }),
      operation("ops.Logspace",
                [](Called call) { return power(call.real("base", 10), spaced(call)); }),
      operation("ops.PSNR tf.image.psnr", peak_signal_to_noise),
      operation("ops.SparseCategoricalCrossentropy", sparse_cross_entropy),
      operation("ops.Trapezoid", trapezoids),
  };
}

}  // namespace graftwork::keras
