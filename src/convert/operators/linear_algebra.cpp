#include <cmath>
#include <limits>
#include <numbers>

#include "convert/control_flow.h"
#include "convert/rules.h"

// ONNX has no solvers, so these are loops with a step for each column, on whole batches at once.
// They compute in float64, so as to add no error of their own to an ill-conditioned problem.
namespace graftwork::convert {
namespace {

Expr matrices_of(const Call& call) {
  return as_float64(call.flag("adjoint") ? swap_last_axes(call[0]) : call[0]);
}

// These keep the axis, with a size of 1.
Expr row_of(const Expr& x, const Expr& index) { return gather(x, as_vector(index), x.axis(-2)); }
Expr column_of(const Expr& x, const Expr& index) { return gather(x, as_vector(index), x.axis(-1)); }

/// As a column.
Expr row_numbers(const Expr& x) { return unsqueeze(iota(size_of(x, -2)), {1}); }

Expr identity_like(const Expr& x) {
  return as_float64(equal(row_numbers(x), iota(size_of(x, -1))));
}

struct Elimination {
  Expr reduced;  ///< The identity, followed by the solutions.
  Expr pivots;   ///< A column whose product is the determinant.
};

/// The order of the rows that brings the largest of a column's remaining elements to the diagonal.
Expr pivoting_order(const Expr& x, const Expr& index) {
  const Expr rows = row_numbers(x);
  const Expr sizes = where(rows >= index, op("Abs", {column_of(x, index)}), -1);
  const Expr best = op("ArgMax", {sizes}, {{"axis", x.axis(-2)}});
  return where(equal(rows, index), best, where(equal(rows, best), index, rows));
}

Expr with_rows_in(const Expr& order, const Expr& x) {
  return op("GatherElements", {x, expand(order, shape_of(x))}, {{"axis", x.axis(-2)}});
}

/// Gauss-Jordan elimination with partial pivoting, of square matrices followed by right-hand sides.
Elimination eliminate(const Expr& augmented) {
  const Expr rows = row_numbers(augmented);
  const auto step = [&](const Expr& index, const Exprs& state) {
    const Expr is_current = equal(rows, index);
    const Expr order = pivoting_order(state[0], index);
    const Expr swapped = with_rows_in(order, state[0]);
    const Expr column = column_of(swapped, index);
    const Expr pivot = row_of(column, index);
    const Expr unit_row = row_of(swapped, index) / where(equal(pivot, 0), 1, pivot);
    const Expr reduced = where(is_current, unit_row, swapped - column * unit_row);
    const Expr pivots = where(is_current, where(equal(order, index), pivot, -pivot), state[1]);
    return Exprs{with_shape(reduced, partial_shape(augmented)), pivots};
  };
  const Expr ones = expand(augmented.like(1), concat({sizes_of(augmented, 0, -1), rows.ints({1})}));
  const Exprs results = make_for(size_of(augmented, -2), {augmented, ones}, step);
  return {results[0], results[1]};
}

/// NaN for each matrix in which any element of `faults` is true.
Expr unless_any(const Expr& faults, const Expr& matrices) {
  return where(reduce("ReduceSum", as_int64(faults), {-2, -1}, true) > 0,
               std::numeric_limits<double>::quiet_NaN(), matrices);
}

/// Where TensorFlow fails for a singular matrix, which ONNX cannot, this gives NaN.
Expr solve(const Expr& matrices, const Expr& sides) {
  const Elimination result = eliminate(concat({matrices, sides}, -1));
  const Expr solutions =
      gather(result.reduced, iota(size_of(sides, -1)) + size_of(matrices, -1), matrices.axis(-1));
  return with_shape(unless_any(equal(result.pivots, 0), solutions), partial_shape(sides));
}

Results inverse(const Call& call) {
  const Expr matrices = matrices_of(call);
  return solve(matrices, expand(identity_like(matrices), shape_of(matrices)));
}

Results determinant(const Call& call) {
  return reduce("ReduceProd", eliminate(matrices_of(call)).pivots, {-2, -1});
}

Results log_determinant(const Call& call) {
  const Expr pivots = eliminate(matrices_of(call)).pivots;
  return Exprs{reduce("ReduceProd", op("Sign", {pivots}), {-2, -1}),
               reduce("ReduceSum", op("Log", {op("Abs", {pivots})}), {-2, -1})};
}

Results solve_triangular(const Call& call) {
  const Expr matrices = matrices_of(call);
  const bool is_lower = call.flag("lower", true) != call.flag("adjoint");
  const Expr rows = row_numbers(matrices);
  const Expr count = size_of(matrices, -2);
  const auto step = [&](const Expr& turn, const Exprs& state) {
    const Expr index = is_lower ? turn : count - 1 - turn;
    const Expr column = column_of(matrices, index);
    const Expr solved = row_of(state[0], index) / row_of(column, index);
    const Expr is_open = is_lower ? rows > index : rows < index;
    const Expr others = where(is_open, state[0] - column * solved, state[0]);
    return Exprs{where(equal(rows, index), solved, others)};
  };
  const Expr sides =
      expand(as_float64(call[1]), concat({sizes_of(matrices, 0, -2), rows.ints({1, 1})}));
  return make_for(count, {sides}, step);
}

/// Reads only the lower triangle.
Results cholesky(const Call& call) {
  const Expr matrices = matrices_of(call);
  const Expr rows = row_numbers(matrices);
  const Expr columns = iota(size_of(matrices, -1));
  const auto step = [&](const Expr& index, const Exprs& state) {
    const Expr column = column_of(state[0], index);
    const Expr factor = where(rows >= index, column / op("Sqrt", {row_of(column, index)}), 0);
    return Exprs{where(equal(columns, index), factor, state[0] - factor * swap_last_axes(factor))};
  };
  const Expr factors = make_for(size_of(matrices, -1), {matrices}, step).front();
  return where(rows >= columns, unless_any(op("IsNaN", {factors}), factors), 0);
}

Results lower_and_upper(const Call& call) {
  const Expr matrices = matrices_of(call);
  const Expr rows = row_numbers(matrices);
  const Expr columns = iota(size_of(matrices, -1));
  const auto step = [&](const Expr& index, const Exprs& state) {
    const Expr order = pivoting_order(state[0], index);
    const Expr x = with_rows_in(order, state[0]);
    const Expr factors = column_of(x, index) / row_of(column_of(x, index), index);
    const Expr below = where(equal(columns, index), factors, x - factors * row_of(x, index));
    return Exprs{
        with_shape(where((rows > index) & (columns >= index), below, x), partial_shape(matrices)),
        with_rows_in(order, state[1])};
  };
  const Expr unmoved = expand(rows, concat({sizes_of(matrices, 0, -1), rows.ints({1})}));
  const Exprs results = make_for(size_of(matrices, -1), {matrices, unmoved}, step);
  return Exprs{results[0], squeeze(results[1], {-1})};
}

/// By the normal equations, as TensorFlow's fast method.
Results least_squares(const Call& call) {
  if (!call.flag("fast", true)) {
    throw unsupported("has fast=False, which needs an orthogonal decomposition");
  }
  const Expr matrices = matrices_of(call);
  const Expr turned = swap_last_axes(matrices);
  const auto damped = [&](const Expr& square) {
    return square + identity_like(square) * as_float64(call[2]);
  };
  return make_if(
      as_scalar(size_of(matrices, -2) >= size_of(matrices, -1)),
      [&] {
        return Exprs{solve(damped(matmul(turned, matrices)), matmul(turned, as_float64(call[1])))};
      },
      [&] {
        return Exprs{matmul(turned, solve(damped(matmul(matrices, turned)), as_float64(call[1])))};
      });
}

/// Taylor's series of each matrix halved until it is small, and then squared as often.
Results exponential(const Call& call) {
  const Expr matrices = matrices_of(call);
  const Expr norms = reduce("ReduceL1", matrices, {-2, -1}, true);
  const Expr halvings =
      where(norms < HUGE_VAL, op("Floor", {op("Log", {maximum(norms, 1)}) / std::numbers::ln2}), 0);
  const Expr small = matrices / power(2, halvings);
  const Expr identity = identity_like(matrices);
  Expr sum = identity;
  for (int order = 24; order > 0; --order) {
    sum = identity + matmul(small, sum) / order;
  }
  return make_for(
      as_int64(reduce("ReduceMax", as_vector(halvings), {0})), {sum},
      [&](const Expr& turn, const Exprs& state) {
        return Exprs{where(as_float64(turn) < halvings, matmul(state[0], state[0]), state[0])};
      });
}

Results cross_product(const Call& call) {
  const auto turned = [](const Expr& x, int64_t by) {
    return gather(x, x.ints({by, (by + 1) % 3, (by + 2) % 3}), -1);
  };
  return turned(call[0], 1) * turned(call[1], 2) - turned(call[0], 2) * turned(call[1], 1);
}

}  // namespace

Family linear_algebra() {
  return {"Linear algebra",
          {
              {"Cholesky", cholesky},
              {"Cross", cross_product},
              {"LogMatrixDeterminant", log_determinant},
              {"Lu", lower_and_upper},
              {"MatrixDeterminant", determinant},
              {"MatrixExponential", exponential},
              {"MatrixInverse", inverse},
              {"MatrixSolve",
               [](const Call& call) { return solve(matrices_of(call), as_float64(call[1])); }},
              {"MatrixSolveLs", least_squares},
              {"MatrixTriangularSolve", solve_triangular},
          }};
}

}  // namespace graftwork::convert
