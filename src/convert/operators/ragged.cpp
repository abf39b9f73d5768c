#include "convert/ragged.h"

#include "convert/indexing.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

/// Of each number from 0 up to and without `size`.
Expr count_each(const Expr& numbers, const Expr& size) {
  return scatter_rows(expand(numbers.scalar(0), as_vector(size)), numbers,
                      expand(numbers.scalar(1), shape_of(numbers)), "add");
}

Expr running_total(const Expr& x) { return with_shape(op("CumSum", {x, x.scalar(0)}), {-1}); }

Results ragged_to_tensor(const Call& call) {
  const auto kinds = call.node.attribute_or<std::vector<std::string>>("row_partition_types", {});
  const bool has_row_ids = kinds == std::vector<std::string>{"FIRST_DIM_SIZE", "VALUE_ROWIDS"};
  const Integers shape = call[0].rank() == 0 ? Integers{-1, -1} : call[0].integers();
  if ((!has_row_ids && kinds != std::vector<std::string>{"ROW_SPLITS"}) || shape.size() != 2 ||
      call[1].rank() != 1) {
    throw unsupported("is supported for two axes");
  }
  Expr splits = has_row_ids ? splits_of(call[4], call[3]) : as_int64(call[3]);
  if (shape[0] >= 0) {
    splits = gather(splits, minimum(iota(splits.scalar(shape[0] + 1)), size_of(splits, 0) - 1));
  }
  return to_dense({call[1], splits}, call[2],
                  shape[1] >= 0 ? std::optional(shape[1]) : std::nullopt);
}

Results ragged_bincount(const Call& call) {
  if (call[3].size(0) != 0) {
    throw unsupported("has weights");
  }
  const Expr counts = count_in_each_row({call[1], call[0]}, call[2]);
  return call.flag("binary_output") ? counts > 0 : counts;
}

}  // namespace

Expr splits_of(const Expr& row_ids, const Expr& count) {
  return running_total(count_each(as_int64(row_ids) + 1, as_int64(count) + 1));
}

Expr to_dense(const Ragged& rows, const Expr& filler, std::optional<int64_t> width) {
  const Expr starts = slice(rows.splits, 0, 0, -1);
  const Expr ends = slice(rows.splits, 0, 1);
  const Expr places = unsqueeze(starts, {1}) +
                      iota(width ? starts.scalar(*width) : length_to_hold(ends - starts - 1));
  const Expr all = concat({rows.values, as_vector(filler)});
  return with_shape(
      gather(all, where(places < unsqueeze(ends, {1}), places, size_of(rows.values, 0))),
      {-1, width.value_or(-1)});
}

Expr count_in_each_row(const Ragged& rows, const Expr& size) {
  const Expr values = as_int64(rows.values);
  const Expr bins = as_vector(as_int64(size));
  const Expr count = size_of(rows.splits, 0) - 1;
  const Expr row_ids =
      slice(running_total(count_each(slice(rows.splits, 0, 1), size_of(values, 0) + 1)), 0, 0, -1);
  // Those out of range go to a spare bin at the end.
  const Expr places = where((values >= 0) & (values < bins), row_ids * bins + values, count * bins);
  return with_shape(
      reshape(slice(count_each(places, count * bins + 1), 0, 0, -1), concat({count, bins})),
      {-1, bins.element(0).value_or(-1)});
}

Family ragged_tensors() {
  return {"Ragged tensors",
          {{"RaggedBincount", ragged_bincount}, {"RaggedTensorToTensor", ragged_to_tensor}}};
}

}  // namespace graftwork::convert
