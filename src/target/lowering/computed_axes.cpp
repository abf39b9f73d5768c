// TensorRT needs axes as constants, but takes computed shapes. So each operator here becomes
// Reshapes, whose shapes are worked out from the axes.

#include "target/lowering/lowering.h"

namespace graftwork::lowering {

using namespace rewrite;

namespace {

constexpr int64_t kLargestRankToSplit = 4;  // Each axis becomes two, and TensorRT has eight.

/// Of a matrix of bools: how many hold in each row.
Expr count_in_rows(const Expr& holds) { return reduce("ReduceSum", as_int64(holds), {1}); }

/// For each of `rank` axes, 1 if `axes` does not name it, and else 0.
Expr unnamed_axes(const Expr& axes, int64_t rank) {
  const auto count = static_cast<double>(rank);
  const Expr from_front = unsqueeze(axes + as_int64(axes < 0) * count, {0});
  const Expr places = unsqueeze(axes.ints(axes_between(0, rank)), {1});
  return as_int64(equal(count_in_rows(equal(places, from_front)), 0));
}

Expr running_total(const Expr& list, int64_t length) {
  const Expr places = list.ints(axes_between(0, length));
  const Expr is_counted = as_int64(unsqueeze(places, {0}) <= unsqueeze(places, {1}));
  return reduce("ReduceSum", is_counted * unsqueeze(list, {0}), {1});
}

/// The `count` sizes of `x` on the axes that `is_kept` marks.
Expr kept_sizes(const Expr& x, const Expr& is_kept, int64_t count) {
  const Expr totals = unsqueeze(running_total(is_kept, x.rank()), {0});
  const Expr places = unsqueeze(x.ints(axes_between(0, count)), {1});
  return count == 0 ? x.ints({}) : gather(shape_of(x), count_in_rows(totals <= places));
}

Expr with_rank(const Expr& x, int64_t rank) { return with_shape(x, Shape(rank, -1)); }

RuleResult reduce_by_reshaping(const RuleMatch& match) {
  const Expr x = match.input(0);
  const Expr axes = match.input(1);
  if (!axes.is_given()) {
    return {};
  }
  const int64_t count = axes.fixed_size(0);
  if (count == 0) {
    return match.root_with({x});
  }
  if (axes.constant()) {
    const bool is_literal = axes.value()->initializer() != nullptr;
    return is_literal ? RuleResult() : match.root_with({x, x.ints(axes.integers())});
  }
  const int64_t rank = x.rank();
  if (rank > kLargestRankToSplit || count > rank) {
    return {};
  }
  // An axis of size n becomes [n, 1] if it stays and [1, n] if it is reduced.
  const Expr is_kept = unnamed_axes(axes, rank);
  const Expr excess = shape_of(x) - 1;
  const Expr kept = excess * is_kept + 1;
  const Expr reduced = excess * (1 - is_kept) + 1;
  const Expr pairs = concat({unsqueeze(kept, {1}), unsqueeze(reduced, {1})}, 1);
  const Expr split = with_rank(reshape(x, reshape(pairs, {2 * rank})), 2 * rank);
  Integers seconds;
  for (int64_t axis = 0; axis < rank; ++axis) {
    seconds.push_back(2 * axis + 1);
  }
  const Expr result = match.root_with({split, x.ints(seconds)}, {{"keepdims", 0}}).front();
  if (match.root().attribute_or<int64_t>("keepdims", 1) != 0) {
    return result;
  }
  return with_rank(reshape(result, kept_sizes(x, is_kept, rank - count)), rank - count);
}

RuleResult squeeze_by_reshaping(const RuleMatch& match) {
  const Expr x = match.input(0);
  const Expr axes = match.input(1);
  if (!axes.is_given() || axes.constant()) {
    return {};
  }
  const bool squeezes = match.root().is("Squeeze");
  const int64_t count = axes.fixed_size(0);
  const int64_t rank = x.rank() + (squeezes ? -count : count);
  if (count == 0 || rank < 0) {
    return {};
  }
  if (squeezes) {
    return with_rank(reshape(x, kept_sizes(x, unnamed_axes(axes, x.rank()), rank)), rank);
  }
  const Expr is_old = unnamed_axes(axes, rank);
  const Expr sizes = concat({x.ints({1}), shape_of(x)});
  return with_rank(reshape(x, gather(sizes, running_total(is_old, rank) * is_old)), rank);
}

/// Before opset 14 a Reshape takes a size of 0 for "as it was", which the axes would then decide.
bool can_reshape_exactly(const RuleMatch& match) {
  const Expr x = match.input(0);
  const std::optional<Shape> shape = x.type().fixed_shape();
  return x.builder().opset() >= 14 || (shape && count_elements(*shape) != 0);
}

}  // namespace

Rule reduce_on_computed_axes() {
  return {.name = "reduce-on-computed-axes",
          .pattern = OneOf{"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
                           "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"},
          .rewrite = [](RuleMatch& match) {
            return can_reshape_exactly(match) ? reduce_by_reshaping(match) : RuleResult();
          }};
}

Rule squeeze_on_computed_axes() {
  return {.name = "squeeze-on-computed-axes",
          .pattern = OneOf{"Squeeze", "Unsqueeze"},
          .rewrite = [](RuleMatch& match) {
            return can_reshape_exactly(match) ? squeeze_by_reshaping(match) : RuleResult();
          }};
}

}  // namespace graftwork::lowering
