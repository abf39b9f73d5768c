// Linear systems, inverses, determinants and the factors that they come from.

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "convert/rules.h"

namespace graftwork::keras {
namespace {

/// Each element's column less its row.
Expr offsets_in(const Expr& square) {
  return iota(size_of(square, -1)) - unsqueeze(iota(size_of(square, -1)), {1});
}

Expr identities_like(const Expr& x) {
  return expand(cast(equal(offsets_in(x), 0), x.dtype()), shape_of(x));
}

Expr matrix_in(Called call) {
  return call.flag("adjoint") ? swap_last_axes(call.floats()) : call.floats();
}

Rule of_a_matrix(std::string_view classes, const char* type) {
  return operation(classes, [=](Called call) {
    return cast(tensorflow(type, {matrix_in(call)}), call.floats().dtype());
  });
}

Rule solving(std::string_view classes, const char* type) {
  return operation(classes, [=](Called call) {
    const Expr matrix = matrix_in(call);
    const bool is_lower = call.flag("lower", call.is_from_tensorflow()) != call.flag("adjoint");
    const Expr sides = call.floats(1, "b rhs");
    const bool is_a_vector = sides.rank() < matrix.rank();
    const Expr solved = tensorflow(type, {matrix, is_a_vector ? unsqueeze(sides, {-1}) : sides},
                                   {{"lower", is_lower ? 1 : 0}});
    return cast(is_a_vector ? squeeze(solved, {-1}) : solved, matrix.dtype());
  });
}

Outputs cholesky_factor(Called call) {
  const Expr lower = tensorflow("Cholesky", {call.floats()});
  return call.flag("upper") ? swap_last_axes(lower) : lower;
}

Outputs inverse_from_cholesky(Called call) {
  const Expr lower = call.flag("upper") ? swap_last_axes(call.floats()) : call.floats();
  const Expr ones = identities_like(lower);
  const Expr inverse =
      cast(tensorflow("MatrixTriangularSolve", {lower, ones}, {{"lower", 1}}), lower.dtype());
  return matmul(swap_last_axes(inverse), inverse);
}

Outputs solved_from_cholesky(Called call) {
  const auto solve = [&](const Expr& right, int64_t is_adjoint) {
    return tensorflow("MatrixTriangularSolve", {call.floats(), right}, {{"adjoint", is_adjoint}});
  };
  return solve(solve(call.floats(1, "rhs"), 0), 1);
}

Outputs lower_upper_factors(Called call) {
  const Exprs both = convert::apply_rule_for("Lu", {call.floats()}, {}, 2);
  return Exprs{cast(both[0], call.floats().dtype()),
               cast(both[1], call.dtype("output_idx_type", DType::Int32))};
}

/// The matrices whose factors and order of rows are the first two arguments.
Expr from_factors(Called call) {
  call.flag("validate_args");
  const Expr both = call.floats();
  const Expr is_lower = offsets_in(both) < 0;
  const Expr moves = equal(unsqueeze(iota(size_of(both, -1)), {1}),
                           unsqueeze(as_int64(call.tensor(1, "perm")), {-2}));
  return matmul(cast(moves, both.dtype()),
                matmul(where(is_lower, both, identities_like(both)), where(is_lower, 0, both)));
}

Expr solved_for(const Expr& matrices, const Expr& sides) {
  const Expr each = concat({sizes_of(matrices, 0, -2), sides.ints({1, 1})});
  const Expr all = expand(sides, each);
  return cast(
      tensorflow("MatrixSolve",
                 {expand(matrices, concat({sizes_of(all, 0, -2), sides.ints({1, 1})})), all}),
      sides.dtype());
}

/// The diagonals above, on and below the middle, with an element for each row. The first one's last
/// element and the last one's first count for nothing.
Exprs three_diagonals(Called call) {
  const std::string format = call.text("diagonals_format", "compact");
  if (format == "sequence") {
    Exprs all = call.items();
    const Expr size = size_of(all.at(1), -1);
    return {convert::pad_axis(all[0], -1, 0, size - size_of(all[0], -1)), all[1],
            convert::pad_axis(all.at(2), -1, size - size_of(all.at(2), -1), 0)};
  }
  const Expr x = call.floats();
  Exprs all;
  for (const int64_t index : {0, 1, 2}) {
    all.push_back(format == "compact"
                      ? take(x, index, -2)
                      : reduce("ReduceSum",
                               where(equal(offsets_in(x), static_cast<double>(1 - index)), x, 0),
                               {-1}));
  }
  return all;
}

Expr tridiagonal_matrices(Called call) {
  const Exprs diagonals = three_diagonals(call);
  Expr matrices = diagonals[0].like(0);
  for (double offset = 1; const Expr& each : diagonals) {
    matrices = where(equal(offsets_in(each), offset--), unsqueeze(each, {-1}), matrices);
  }
  return matrices;
}

Outputs solved_tridiagonal(Called call) {
  call.flag("conjugate_rhs");
  call.flag("partial_pivoting");
  const Expr matrices = tridiagonal_matrices(call);
  const Expr sides = call.floats(1, "rhs");
  const bool is_turned = call.flag("transpose_rhs");
  return sides.rank() < matrices.rank()
             ? squeeze(solved_for(matrices, unsqueeze(sides, {-1})), {-1})
             : solved_for(matrices, is_turned ? swap_last_axes(sides) : sides);
}

Outputs least_squares_solution(Called call) {
  const Expr matrices = call.floats();
  return cast(
      tensorflow("MatrixSolveLs",
                 {matrices, call.floats(1, "rhs"), matrices.like(call.real("l2_regularizer", 0))},
                 {{"fast", call.flag("fast", true) ? 1 : 0}}),
      matrices.dtype());
}

}  // namespace

Rules solving_operations() {
  return {
      operation("ops.Cholesky tf.linalg.cholesky", cholesky_factor),
      operation("ops.CholeskyInverse", inverse_from_cholesky),
      operation("ops.Slogdet",
                [](Called call) {
                  Exprs both =
                      convert::apply_rule_for("LogMatrixDeterminant", {call.floats()}, {}, 2);
                  return Exprs{cast(both[0], call.floats().dtype()),
                               cast(both[1], call.floats().dtype())};
                }),
      operation(
          "ops.Logdet tf.linalg.logdet",
          [](Called call) {
            return cast(
                convert::apply_rule_for("LogMatrixDeterminant", {call.floats()}, {}, 2).back(),
                call.floats().dtype());
          }),
      of_a_matrix("ops.Det tf.linalg.det", "MatrixDeterminant"),
      of_a_matrix("ops.Inv tf.linalg.inv", "MatrixInverse"),
      solving("ops.Solve tf.linalg.solve", "MatrixSolve"),
      solving("ops.SolveTriangular tf.linalg.triangular_solve", "MatrixTriangularSolve"),
      operation("tf.linalg.cholesky_solve", solved_from_cholesky),
      of_a_matrix("tf.linalg.expm", "MatrixExponential"),
      operation("tf.linalg.lstsq", least_squares_solution),
      operation("tf.linalg.lu", lower_upper_factors),
      operation("tf.linalg.lu_matrix_inverse",
                [](Called call) {
                  return solved_for(from_factors(call), identities_like(call.floats()));
                }),
      operation("tf.linalg.lu_reconstruct", from_factors),
      operation("tf.linalg.lu_solve",
                [](Called call) { return solved_for(from_factors(call), call.floats(2, "rhs")); }),
      operation(
          "tf.linalg.tridiagonal_matmul",
          [](Called call) { return matmul(tridiagonal_matrices(call), call.floats(1, "rhs")); }),
      operation("tf.linalg.tridiagonal_solve", solved_tridiagonal),
  };
}

}  // namespace graftwork::keras
