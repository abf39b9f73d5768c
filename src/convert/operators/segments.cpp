#include <cmath>

#include "convert/indexing.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

Expr as_size(const Expr& count) { return as_vector(as_scalar(as_int64(count))); }

/// What a reduction starts from. For "max" and "min" that is the type's last finite value.
Expr neutral_element(const Expr& x, const std::string& reduction) {
  if (reduction == "add" || reduction == "mul") {
    return x.like(reduction == "add" ? 0 : 1);
  }
  const bool is_highest = reduction == "min";
  if (kind_of(x.dtype()) == DTypeKind::Signed) {
    // A double cannot hold the limits of int64.
    const auto highest = static_cast<int64_t>((uint64_t{1} << (bits_of(x.dtype()) - 1)) - 1);
    return cast(x.scalar(is_highest ? highest : -highest - 1), x.dtype());
  }
  if (kind_of(x.dtype()) == DTypeKind::Unsigned) {
    return cast(x.scalar(is_highest ? -1 : 0), x.dtype());
  }
  return x.like(is_highest ? largest_value(x.dtype()) : -largest_value(x.dtype()));
}

/// Reduces the rows that have the same id, from `start` on. The ids must be below `count`.
Expr reduce_segments(const Expr& rows, const Expr& ids, const Expr& count, const Expr& start,
                     const std::string& reduction) {
  return scatter_rows(expand(start, concat({count, sizes_of(rows, 1)})), ids, rows, reduction);
}

/// Leaves out the rows whose ids are not from 0 up to and without `count`.
Expr reduce_kept_segments(const Expr& rows, const Expr& ids, const Expr& count,
                          const std::string& reduction) {
  const Expr or_spare = where((ids >= 0) & (ids < count), ids, count);
  const Expr with_spare =
      reduce_segments(rows, or_spare, count + 1, neutral_element(rows, reduction), reduction);
  return slice(with_spare, 0, 0, -1);
}

Rule unsorted_segments(const std::string& reduction) {
  return [reduction](const Call& call) {
    return reduce_kept_segments(merge_axes(call[0], 0, call[1].rank()),
                                as_vector(as_int64(call[1])), as_size(call[2]), reduction);
  };
}

Expr reduce_sorted_segments(const Call& call, const Expr& start, const std::string& reduction) {
  const Expr ids = as_int64(call[1]);
  return reduce_segments(call[0], ids, length_to_hold(ids), start, reduction);
}

Rule sorted_segments(const std::string& reduction) {
  return [reduction](const Call& call) {
    return reduce_sorted_segments(call, neutral_element(call[0], reduction), reduction);
  };
}

/// How many rows each segment has, in a shape that broadcasts to the result.
Expr segment_lengths(const Call& call) {
  const Expr ids = as_int64(call[1]);
  const Expr ones = expand(ids.like(1), shape_of(ids));
  return unsqueeze(reduce_segments(ones, ids, length_to_hold(ids), ids.like(0), "add"),
                   axes_between(1, call[0].rank()));
}

/// Unlike their unsorted kin, these give 0 for an empty segment and keep an infinity.
Rule sorted_extremes(const std::string& reduction) {
  return [reduction](const Call& call) {
    const Expr& x = call[0];
    const double infinity = reduction == "min" ? HUGE_VAL : -HUGE_VAL;
    const Expr start = x.is_float() ? x.like(infinity) : neutral_element(x, reduction);
    return where(segment_lengths(call) > 0, reduce_sorted_segments(call, start, reduction), 0);
  };
}

Results segment_means(const Call& call) {
  return reduce_sorted_segments(call, call[0].like(0), "add") /
         cast(maximum(segment_lengths(call), 1), call[0].dtype());
}

/// An empty tensor of weights stands for ones.
Expr weights_for(const Expr& bins, const Expr& weights) {
  const Expr given = as_vector(weights);
  const Expr ones = expand(weights.like(1), size_of(bins, 0));
  if (const std::optional<int64_t> count = given.size(0)) {
    return *count == 0 ? ones : given;
  }
  return gather(concat({given, ones}), iota(size_of(bins, 0)));
}

Expr count_in_bins(const Expr& values, const Expr& bin_count, const Expr& weights) {
  const Expr bins = as_vector(as_int64(values));
  return reduce_kept_segments(weights_for(bins, weights), bins, as_size(bin_count), "add");
}

Expr count_in_bins_by_row(const Expr& values, const Expr& bin_count, const Expr& weights) {
  const Expr bins = as_int64(values);
  const Expr width = as_size(bin_count);
  const Expr height = size_of(bins, 0);
  const Expr cells = where(bins < width, unsqueeze(iota(height), {1}) * width + bins, -1);
  return reshape(count_in_bins(cells, height * width, weights), concat({height, width}));
}

Results count_densely(const Call& call) {
  const auto count = call[0].rank() == 2 ? count_in_bins_by_row : count_in_bins;
  if (call.flag("binary_output")) {
    return count(call[0], call[1], call[0].ints({})) > 0;
  }
  return count(call[0], call[1], call[2]);
}

/// In float64 and in TensorFlow's order, which decides the bin of a value on an edge.
Results histogram(const Call& call) {
  const Expr range = cast(call[1], DType::Float64);
  const Expr count = cast(call[2], DType::Float64);
  const Expr low = take(range, 0);
  const Expr width = take(range, 1) / count - low / count;
  const Expr bins = (maximum(cast(call[0], DType::Float64), low) - low) / width;
  return count_in_bins(minimum(bins, count - 1), call[2], bins.ints({}));
}

Expr range_lengths(const Expr& spans, const Expr& deltas) {
  if (spans.is_float()) {
    return maximum(as_int64(op("Ceil", {spans / deltas})), 0);
  }
  return maximum((spans + deltas - op("Sign", {deltas})) / deltas, 0);
}

Results ragged_ranges(const Call& call) {
  const DType dtype = call[0].is_float() ? call[0].dtype() : DType::Int64;
  const Expr starts = cast(call[0], dtype);
  const Expr deltas = cast(call[2], dtype);
  const Expr lengths = as_vector(range_lengths(cast(call[1], dtype) - starts, deltas));
  const Expr ends = op("CumSum", {lengths, lengths.scalar(0)});
  const Expr splits = concat({ends.ints({0}), ends});
  const Expr total = take(splits, -1);
  // An element's row is the number of rows that have ended before it.
  const Expr rows = op("CumSum", {count_in_bins(ends, total, ends.ints({})), ends.scalar(0)});
  const auto of_rows = [&](const Expr& x) { return gather(expand(x, shape_of(lengths)), rows); };
  const Expr steps = cast(iota(total) - gather(splits, rows), dtype);
  return Exprs{splits, of_rows(starts) + steps * of_rows(deltas)};
}

}  // namespace

Family segments() {
  return {
      "Segments and counting",
      {
          {"Bincount", [](const Call& call) { return count_in_bins(call[0], call[1], call[2]); }},
          {"DenseBincount", count_densely},
          {"HistogramFixedWidth", histogram},
          {"RaggedRange", ragged_ranges},
          {"SegmentMax", sorted_extremes("max")},
          {"SegmentMean", segment_means},
          {"SegmentMin", sorted_extremes("min")},
          {"SegmentProd", sorted_segments("mul")},
          {"SegmentSum", sorted_segments("add")},
          {"UnsortedSegmentMax", unsorted_segments("max")},
          {"UnsortedSegmentMin", unsorted_segments("min")},
          {"UnsortedSegmentProd", unsorted_segments("mul")},
          {"UnsortedSegmentSum", unsorted_segments("add")},
      }};
}

}  // namespace graftwork::convert
