#include <algorithm>
#include <cmath>

#include "convert/indexing.h"
#include "convert/keras/activations.h"
#include "convert/keras/operations/operation.h"
#include "convert/rules.h"

namespace graftwork::keras {
namespace {

/// A tensor, and the axes that an operation reduces.
struct Reduced {
  explicit Reduced(const Operation& call)
      : x(call.tensor()),
        axes(sorted_axes(x, call.integers("axis axes", axes_between(0, x.rank())))),
        keeps_axes(call.flag("keepdims keep_dims")) {}

  Expr by(const char* type, const Expr& values) const {
    return tensorflow(type, {values, x.ints(axes)}, {{"keep_dims", keeps_axes ? 1 : 0}});
  }

  /// With the axes kept, to broadcast against the tensor.
  Expr beside(const char* type, const Expr& values) const {
    return tensorflow(type, {values, x.ints(axes)}, {{"keep_dims", 1}});
  }

  /// The reduced axes as one, at the end.
  Expr in_rows(const Expr& values) const {
    return convert::merge_axes(with_axes_last(values, axes), x.rank() - std::ssize(axes), x.rank());
  }

  Expr kept_as_asked(const Expr& result) const {
    return keeps_axes ? unsqueeze(result, axes) : result;
  }

  Expr x;
  Integers axes;
  bool keeps_axes;
};

using Of = const Reduced&;

Expr nonzero_count(Of r) { return r.by("Sum", cast(cast(r.x, DType::Bool), DType::Int32)); }

Rule reduction(std::string_view classes, Expr (*formula)(Of)) {
  return operation(classes, [=](const Operation& call) { return formula(Reduced(call)); });
}

/// As NumPy, Keras sums bools and narrow integers in 32 bits.
Expr summable(const Expr& x) {
  return !x.is_float() && bits_of(x.dtype()) < 32 ? cast(x, DType::Int32) : x;
}

Expr nan_as(const Expr& x, double number) {
  return x.is_float() ? where(equal(x, x), x, number) : summable(x);
}

Expr variance(Of r) {
  const Expr gaps = as_floats(r.x) - r.beside("Mean", as_floats(r.x));
  return r.by("Mean", gaps * gaps);
}

Expr nan_variance(Of r) {
  const Expr x = as_floats(r.x);
  const Expr counts = to_float(equal(x, x));
  const Expr gaps = nan_as(x - r.beside("Sum", nan_as(x, 0)) / r.beside("Sum", counts), 0);
  return r.by("Sum", gaps * gaps) / r.by("Sum", counts);
}

Expr nan_extreme(Of r, const char* type, double loser) {
  return r.x.is_float()
             ? where(r.by("Any", equal(r.x, r.x)), r.by(type, nan_as(r.x, loser)), std::nan(""))
             : r.by(type, r.x);
}

Expr log_of_summed_powers(Of r) {
  const Expr largest = r.beside("Max", as_floats(r.x));
  const Expr shift = where(op("Abs", {largest}) < HUGE_VAL, largest, 0);
  const Expr result = op("Log", {r.beside("Sum", op("Exp", {as_floats(r.x) - shift}))}) + shift;
  return r.keeps_axes ? result : squeeze(result, r.axes);
}

Rule extreme(std::string_view classes, const char* type, const char* of_two) {
  return operation(classes, [=](const Operation& call) {
    const Reduced r(call);
    const Expr result = cast(r.by(type, r.x), r.x.dtype());
    return call.has("initial") ? op(of_two, {result, result.like(call.real("initial"))}) : result;
  });
}

Rule place_of_extreme(std::string_view classes, const char* type,
                      std::optional<double> for_nan = {}) {
  return operation(classes, [=](const Operation& call) {
    Reduced r(call);
    r.axes = call.is_from_tensorflow() && !call.has("axis") ? Integers{0} : r.axes;
    const Expr x = for_nan ? nan_as(r.x, *for_nan) : r.x;
    Expr places = r.axes.size() == 1 ? tensorflow(type, {x, x.scalar(r.axes[0])})
                                     : tensorflow(type, {r.in_rows(x), x.scalar(-1)});
    places = for_nan ? where(reduce_any(equal(r.x, r.x), r.axes, false), places, -1) : places;
    return cast(r.kept_as_asked(places),
                call.dtype("output_type", call.is_from_tensorflow() ? DType::Int64 : DType::Int32));
  });
}

Rule running(std::string_view classes, const char* type, std::optional<double> for_nan = {}) {
  return operation(classes, [=](const Operation& call) {
    Expr x = summable(for_nan ? nan_as(call.tensor(), *for_nan) : call.tensor());
    x = converted(call.has("axis") || call.is_from_tensorflow() ? x : as_vector(x),
                  call.dtype("dtype", x.dtype()));
    return tensorflow(
        type, {x, x.scalar(call.integer("axis", 0))},
        {{"exclusive", call.flag("exclusive") ? 1 : 0}, {"reverse", call.flag("reverse") ? 1 : 0}});
  });
}

Outputs weighted_average(const Operation& call) {
  const Reduced r(call);
  Expr weights = call.optional(1, "weights", DType::Float32);
  if (!weights.is_given()) {
    return r.by("Mean", as_floats(r.x));
  }
  if (weights.rank() == 1 && r.axes.size() == 1) {
    weights = expand(unsqueeze(weights, axes_between(1, r.x.rank() - r.axes[0])), shape_of(r.x));
  }
  return r.by("Sum", to_float(r.x) * weights) / r.by("Sum", weights);
}

Expr vector_norm(Of r, double order, Expr (Reduced::*reduce)(const char*, const Expr&) const) {
  const Expr sizes = op("Abs", {as_floats(r.x)});
  if (std::isinf(order) || order == 0) {
    return order == 0 ? (r.*reduce)("Sum", to_float(sizes > 0))
                      : (r.*reduce)(order > 0 ? "Max" : "Min", sizes);
  }
  return order == 2 ? op("Sqrt", {(r.*reduce)("Sum", sizes * sizes)})
                    : power((r.*reduce)("Sum", power(sizes, order)), 1 / order);
}

Outputs norm(const Operation& call) {
  const Reduced r(call);
  const Setting& order = call.setting("ord");
  const bool is_euclidean = order.is_null() || order.text() == "fro" || order.text() == "euclidean";
  if (!is_euclidean && r.axes.size() != 1 && (!call.is_from_tensorflow() || call.has("axis"))) {
    throw unsupported("of a matrix, it is supported for Frobenius's norm");
  }
  return vector_norm(r, is_euclidean ? 2 : call.real("ord"), &Reduced::by);
}

Outputs normalized(const Operation& call) {
  const Reduced r(call);
  const Expr x = as_floats(r.x);
  if (call.is_from_tensorflow()) {
    return l2_normalize(x, r.axes, call.real("epsilon", 1e-12));
  }
  return x / maximum(vector_norm(r, call.real("order", 2), &Reduced::beside),
                     call.real("epsilon", 1e-7));
}

/// The values and their places, along the last axis.
Exprs in_order(const Expr& x, bool descends = false) {
  Exprs results = ops("TopK", 2, {x, size_of(x, -1)}, {{"largest", descends ? 1 : 0}});
  std::ranges::for_each(results, [&](const Expr& each) { with_shape(each, partial_shape(x)); });
  return results;
}

Rule sorting(std::string_view classes, size_t result) {
  return operation(classes, [=](const Operation& call) {
    const Expr x =
        call.has("axis") || call.is_from_tensorflow() ? call.tensor() : as_vector(call.tensor());
    const int64_t axis = call.integer("axis", -1);
    call.flag("stable");
    call.setting("kth");  // A whole order is a partition at any place, and is what Keras gives.
    const Expr sorted =
        in_order(move_axis(x, axis, -1), call.text("direction") == "DESCENDING")[result];
    return cast(move_axis(sorted, -1, axis), result == 0 ? x.dtype() : DType::Int32);
  });
}

/// NaN is passed over.
Expr quantile_of(Of r, const Expr& share) {
  const Expr rows = r.in_rows(as_floats(r.x));
  const Expr sorted = in_order(nan_as(rows, HUGE_VAL)).front();
  const Expr count = reduce("ReduceSum", cast(equal(rows, rows), DType::Float64), {-1}, true);
  const Expr place = as_vector(share) * maximum(count - 1, 0);
  const auto at = [&](const char* rounding) {
    return op("GatherElements", {sorted, as_int64(op(rounding, {place}))}, {{"axis", -1}});
  };
  if (share.rank() > 1) {
    throw unsupported("it has a matrix of shares");
  }
  const Expr fraction = cast(place - op("Floor", {place}), sorted.dtype());
  const Expr result = r.kept_as_asked(at("Floor") + (at("Ceil") - at("Floor")) * fraction);
  return share.rank() == 0 ? squeeze(result, {-1}) : move_axis(result, -1, 0);
}

Rule quantile(std::string_view classes, double whole) {
  return operation(classes, [=](const Operation& call) {
    // Inside a model Keras 3.16 drops the method, so what the file means depends on the release.
    if (call.text("method", "linear") != "linear") {
      throw bad_setting("method", call.setting("method"));
    }
    return quantile_of(Reduced(call), call.optional(1, "q", DType::Float64) / whole);
  });
}

Outputs largest_few(const Operation& call) {
  call.flag("sorted");
  call.flag("is_stable");
  const Exprs results = convert::apply_rule_for(
      "TopKV2", {call.tensor(), call.has("k") ? call.sizes("k") : call.tensor().scalar(1)});
  return Exprs{results[0], cast(results[1], call.dtype("index_type", DType::Int32))};
}

/// Exact, as it is everywhere but on a TPU.
Rule approximate_few(std::string_view classes, bool takes_largest) {
  return operation(classes, [=](const Operation& call) {
    if (!call.flag("aggregate_to_topk", true)) {
      throw bad_setting("aggregate_to_topk", call.setting("aggregate_to_topk"));
    }
    call.setting("recall_target");
    call.setting("reduction_input_size_override");
    const Exprs both = ops("TopK", 2, {call.tensor(), as_vector(call.sizes("k"))},
                           {{"axis", call.integer("reduction_dimension", -1)},
                            {"largest", call.flag("is_max_k", takes_largest) ? 1 : 0}});
    return Exprs{both[0], cast(both[1], DType::Int32)};
  });
}

Outputs differences(const Operation& call) {
  Expr x = call.tensor();
  const int64_t axis = x.axis(call.integer("axis", -1));
  for (int64_t order = std::min(call.integer("n", 1), x.size(axis).value_or(64)); order > 0;
       --order) {
    x = slice(x, axis, 1) - slice(x, axis, 0, -1);
  }
  return x;
}

Outputs sorted_places(const Operation& call) {
  const Exprs both = call.promoted({"sorted_sequence", "values"});
  const Expr bounds = call.is_from_tensorflow() ? unsqueeze(both[0], {-2}) : both[0];
  return cast(convert::places_among(bounds, both[1], call.text("side") == "right"),
              call.dtype("out_type", DType::Int32));
}

Outputs bin_numbers(const Operation& call) {
  const Exprs both = call.promoted({"x", "bins"});
  return convert::places_among(both[1], both[0], true);
}

Outputs is_among(const Operation& call) {
  const Exprs both = call.promoted({"x1", "x2"});
  call.flag("assume_unique");
  const Expr found = reduce_any(equal(unsqueeze(both[0], {-1}), as_vector(both[1])), {-1}, false);
  return call.flag("invert") ? !found : found;
}

Rule by_segment(std::string_view classes, const std::string& type) {
  return operation(classes, [=](const Operation& call) {
    const Expr ids = as_int64(call.tensor(1, "segment_ids"));
    call.flag("sorted");
    return tensorflow(
        "UnsortedSegment" + type,
        {call.tensor(), ids,
         call.has("num_segments") ? call.sizes("num_segments")
                                  : as_scalar(convert::length_to_hold(as_vector(ids)))});
  });
}

/// Without an axis, Keras 3 takes all and TensorFlow the last.
Rule shares(std::string_view classes, const char* type) {
  return operation(classes, [=](const Operation& call) {
    Reduced r(call);
    r.axes = call.is_from_tensorflow() && !call.has("axis") ? Integers{r.x.rank() - 1} : r.axes;
    if (r.axes.size() == 1) {
      return op(type, {as_floats(r.x)}, {{"axis", r.axes[0]}});
    }
    r.keeps_axes = true;
    const Expr logarithms = as_floats(r.x) - log_of_summed_powers(r);
    return std::string_view(type) == "Softmax" ? op("Exp", {logarithms}) : logarithms;
  });
}

}  // namespace

Rules reducing_operations() {
  return {
      reduction("ops.All tf.math.reduce_all",
                [](Of r) { return r.by("All", cast(r.x, DType::Bool)); }),
      reduction("ops.Any tf.math.reduce_any",
                [](Of r) { return r.by("Any", cast(r.x, DType::Bool)); }),
      reduction("ops.CountNonzero", nonzero_count),
      operation("tf.math.count_nonzero",
                [](Called call) {
                  return cast(nonzero_count(Reduced(call)), call.dtype("dtype", DType::Int64));
                }),
      reduction("ops.Logsumexp tf.math.reduce_logsumexp", log_of_summed_powers),
      reduction("ops.Mean", [](Of r) { return r.by("Mean", as_floats(r.x)); }),
      reduction("ops.Median ops.Nanmedian",
                [](Of r) { return quantile_of(r, r.x.builder().scalar(0.5, DType::Float64)); }),
      reduction("ops.Nanmax", [](Of r) { return nan_extreme(r, "Max", -HUGE_VAL); }),
      reduction("ops.Nanmean",
                [](Of r) {
                  return r.by("Sum", as_floats(nan_as(r.x, 0))) /
                         r.by("Sum", to_float(equal(r.x, r.x)));
                }),
      reduction("ops.Nanmin", [](Of r) { return nan_extreme(r, "Min", HUGE_VAL); }),
      reduction("ops.Nanprod", [](Of r) { return r.by("Prod", nan_as(r.x, 1)); }),
      reduction("ops.Nanstd", [](Of r) { return op("Sqrt", {nan_variance(r)}); }),
      reduction("ops.Nansum", [](Of r) { return r.by("Sum", nan_as(r.x, 0)); }),
      reduction("ops.Nanvar", nan_variance),
      reduction("ops.Prod tf.math.reduce_prod", [](Of r) { return r.by("Prod", summable(r.x)); }),
      reduction("ops.Ptp",
                [](Of r) { return cast(r.by("Max", r.x) - r.by("Min", r.x), r.x.dtype()); }),
      reduction("ops.Std tf.math.reduce_std", [](Of r) { return op("Sqrt", {variance(r)}); }),
      reduction("ops.Sum", [](Of r) { return r.by("Sum", summable(r.x)); }),
      reduction("ops.Var tf.math.reduce_variance", variance),
      reduction("tf.math.reduce_euclidean_norm", [](Of r) { return r.by("EuclideanNorm", r.x); }),
      reduction("tf.math.reduce_mean", [](Of r) { return cast(r.by("Mean", r.x), r.x.dtype()); }),
      reduction("tf.math.reduce_sum", [](Of r) { return r.by("Sum", r.x); }),
      extreme("ops.Amax ops.Max tf.math.reduce_max", "Max", "Max"),
      extreme("ops.Amin ops.Min tf.math.reduce_min", "Min", "Min"),
      place_of_extreme("ops.Argmax tf.math.argmax", "ArgMax"),
      place_of_extreme("ops.Argmin tf.math.argmin", "ArgMin"),
      place_of_extreme("ops.Nanargmax", "ArgMax", -HUGE_VAL),
      place_of_extreme("ops.Nanargmin", "ArgMin", HUGE_VAL),
      running("ops.Cumprod tf.math.cumprod", "Cumprod"),
      running("ops.Cumsum tf.math.cumsum", "Cumsum"),
      running("ops.Nancumprod", "Cumprod", 1),
      running("ops.Nancumsum", "Cumsum", 0),
      sorting("ops.Argpartition ops.Argsort tf.argsort", 1),
      approximate_few("tf.approx_top_k tf.math.approx_max_k", true),
      approximate_few("tf.math.approx_min_k", false),
      sorting("ops.Sort tf.sort", 0),
      quantile("ops.Nanpercentile ops.Percentile", 100),
      quantile("ops.Nanquantile ops.Quantile", 1),
      by_segment("ops.SegmentMax tf.math.unsorted_segment_max", "Max"),
      by_segment("ops.SegmentMin tf.math.unsorted_segment_min", "Min"),
      by_segment("ops.SegmentProd tf.math.unsorted_segment_prod", "Prod"),
      by_segment("ops.SegmentSum tf.math.unsorted_segment_sum", "Sum"),
      shares("ops.LogSoftmax tf.nn.log_softmax", "LogSoftmax"),
      shares("ops.Softmax tf.nn.softmax", "Softmax"),
      operation("ops.Average", weighted_average),
      operation("ops.Diff", differences),
      operation("ops.Digitize", bin_numbers),
      operation("ops.InTopK tf.math.in_top_k",
                [](Called call) {
                  return tensorflow(
                      "InTopKV2", {call.floats(1, "predictions"), call.tensor(), call.sizes("k")});
                }),
      operation("tf.compat.v1.math.in_top_k",
                [](Called call) {
                  return tensorflow("InTopKV2",
                                    {call.floats(), call.tensor(1, "targets"), call.sizes("k")});
                }),
      operation("ops.IsIn", is_among),
      operation("ops.Moments tf.nn.moments",
                [](Called call) {
                  call.flag("synchronized");
                  const Reduced r(call);
                  return Exprs{r.by("Mean", r.x), variance(r)};
                }),
      operation("ops.Norm tf.compat.v1.norm tf.norm", norm),
      operation("ops.Normalize tf.math.l2_normalize", normalized),
      operation("ops.SearchSorted tf.searchsorted", sorted_places),
      operation("ops.Sparsemax",
                [](Called call) { return sparsemax(call.floats(), call.integer("axis", -1)); }),
      operation("ops.TopK tf.math.top_k", largest_few),
  };
}

}  // namespace graftwork::keras
