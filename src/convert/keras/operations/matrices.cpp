#include <algorithm>

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "internal/base/limits.h"

namespace graftwork::keras {
namespace {

constexpr int64_t kHighestMatrixPower = 64;

Exprs factors_of(Called call) { return call.promoted({"x1 x a", "x2 y b"}); }

Outputs matrix_product(Called call) {
  const Exprs both = factors_of(call);
  const auto turned = [&](const Expr& x, const std::string& name) {
    call.flag(name + "_is_sparse");  // These two only choose a kernel.
    call.flag("grad_" + name);
    const bool is_adjoint = call.flag("adjoint_" + name);
    return call.flag("transpose_" + name) || is_adjoint ? swap_last_axes(x) : x;
  };
  return matmul(turned(both[0], "a"), turned(both[1], "b"));
}

/// Sums over those axes of each.
Expr contracted(const Exprs& both, const std::array<Integers, 2>& summed) {
  Exprs matrices;
  Exprs sizes = {both[0].ints({})};
  for (size_t side = 0; side < 2; ++side) {
    const Expr x = with_axes_last(both[side], summed.at(side));
    const int64_t free = x.rank() - std::ssize(summed.at(side));
    std::ranges::move(each_size_of(x, 0, free), std::back_inserter(sizes));
    matrices.push_back(convert::merge_axes(convert::merge_axes(x, free, x.rank()), 0, free));
  }
  return reshape(matmul(matrices[0], swap_last_axes(matrices[1])), concat(sizes));
}

Outputs tensor_product(Called call) {
  const auto* const lists = call.setting("axes").get<Setting::List>();
  if (lists != nullptr && lists->size() == 2) {
    return contracted(factors_of(call),
                      {to_integers("axes", lists->front()), to_integers("axes", lists->back())});
  }
  const int64_t count = std::clamp<int64_t>(call.integer("axes", 2), 0, limits::kRank);
  return contracted(factors_of(call), {axes_between(-count, 0), axes_between(0, count)});
}

Rule dot_product(std::string_view classes, int64_t right_axis) {
  return operation(classes, [=](Called call) {
    const Exprs both = factors_of(call);
    return both[0].rank() == 0 || both[1].rank() == 0
               ? both[0] * both[1]
               : contracted(both, {Integers{-1}, Integers{std::max(right_axis, -both[1].rank())}});
  });
}

Outputs summed_by_equation(Called call) {
  return tensorflow("Einsum", call.all_positional(), {{"equation", call.text("subscripts")}});
}

/// Along a new last axis.
Expr diagonal_of(const Expr& x, int64_t offset, int64_t first, int64_t second) {
  return tensorflow("MatrixDiagPartV3",
                    {with_axes_last(x, {first, second}), x.scalar(offset), x.like(0)});
}

Expr asked_diagonal(Called call) {
  return diagonal_of(call.tensor(), call.integer("offset", 0), call.integer("axis1", 0),
                     call.integer("axis2", 1));
}

Expr diagonal_matrix(const Expr& x, int64_t offset) {
  return tensorflow("MatrixDiagV3", {x, x.scalar(offset), x.scalar(-1), x.scalar(-1), x.like(0)});
}

Rule triangle(std::string_view classes, bool is_upper) {
  return operation(classes, [=](Called call) {
    const Expr x = call.tensor();
    const Expr offsets = iota(size_of(x, -1)) - unsqueeze(iota(size_of(x, -2)), {1});
    const auto edge = static_cast<double>(call.integer("k", 0));
    return where(is_upper ? offsets >= edge : offsets <= edge, x, 0);
  });
}

Outputs matrix_power(Called call) {
  const int64_t exponent = call.integer("n");
  if (exponent == 0 || std::abs(exponent) > kHighestMatrixPower) {
    throw bad_setting("n", call.setting("n"));
  }
  const Expr x =
      exponent < 0 ? to_float(tensorflow("MatrixInverse", {call.floats()})) : call.tensor();
  Expr product = x;
  for (int64_t count = 1; count < std::abs(exponent); ++count) {
    product = matmul(product, x);
  }
  return product;
}

Outputs cross_product(Called call) {
  const Exprs both = factors_of(call);
  const auto axis = [&](const char* name) {
    const int64_t own = call.integer(name, -1);
    return call.integer("axis", own);
  };
  const Expr left = move_axis(both[0], axis("axisa"), -1);
  const Expr right = move_axis(both[1], axis("axisb"), -1);
  if (left.size(-1) != 3 || right.size(-1) != 3) {
    throw unsupported("it is supported for vectors of 3");
  }
  return move_axis(tensorflow("Cross", {left, right}), -1, axis("axisc"));
}

Outputs kronecker_product(Called call) {
  Exprs both = factors_of(call);
  const int64_t rank = std::max(both[0].rank(), both[1].rank());
  Integers odd;
  Integers even;
  for (const int64_t axis : axes_between(0, rank)) {
    even.push_back(2 * axis);
    odd.push_back(2 * axis + 1);
  }
  for (Expr& x : both) {
    x = x.rank() == rank ? x : unsqueeze(x, axes_between(0, rank - x.rank()));
  }
  return reshape(unsqueeze(both[0], odd) * unsqueeze(both[1], even),
                 shape_of(both[0]) * shape_of(both[1]));
}

Outputs powers_in_columns(Called call) {
  const Expr x = call.floats();
  const Expr exponents = cast(iota(call.has("N") ? call.sizes("N") : size_of(x, 0)), x.dtype());
  return cast(power(unsqueeze(x, {1}), call.flag("increasing") ? exponents : flip(exponents, {0})),
              call.tensor().dtype());
}

Outputs matrix_times_vector(Called call) {
  const Exprs both = factors_of(call);
  const bool is_adjoint = call.flag("adjoint_a");
  const Expr matrix = call.flag("transpose_a") || is_adjoint ? swap_last_axes(both[0]) : both[0];
  return squeeze(matmul(matrix, unsqueeze(both[1], {-1})), {-1});
}

Outputs distances(Called call) {
  const Expr gaps = unsqueeze(call.floats(), {-2}) - unsqueeze(call.floats(1, "y"), {-3});
  return op("Sqrt", {reduce("ReduceSum", gaps * gaps, {-1})});
}

}  // namespace

Rules matrix_operations() {
  return {
      operation("ops.CDist", distances),
      operation("ops.Kron", kronecker_product),
      operation("ops.Vander", powers_in_columns),
      operation("tf.linalg.matvec", matrix_times_vector),
      operation("ops.Cross tf.linalg.cross", cross_product),
      operation("ops.Diag",
                [](Called call) {
                  const Expr x = call.tensor();
                  return x.rank() == 1 ? diagonal_matrix(x, call.integer("k", 0))
                                       : diagonal_of(x, call.integer("k", 0), 0, 1);
                }),
      operation("ops.Diagflat",
                [](Called call) {
                  return diagonal_matrix(as_vector(call.tensor()), call.integer("k", 0));
                }),
      operation("ops.Diagonal", asked_diagonal),
      operation("ops.Einsum", summed_by_equation),
      operation("ops.Matmul tf.linalg.matmul", matrix_product),
      operation("ops.MatrixPower", matrix_power),
      operation("ops.Outer",
                [](Called call) {
                  const Exprs both = factors_of(call);
                  return unsqueeze(as_vector(both[0]), {1}) * as_vector(both[1]);
                }),
      operation("ops.Tensordot tf.tensordot", tensor_product),
      operation("ops.Trace",
                [](Called call) { return reduce("ReduceSum", asked_diagonal(call), {-1}); }),
      operation("ops.Vdot",
                [](Called call) {
                  const Exprs both = factors_of(call);
                  return reduce("ReduceSum", as_vector(both[0]) * as_vector(both[1]), {0});
                }),
      operation("tf.linalg.band_part",
                [](Called call) {
                  return tensorflow("MatrixBandPart", {call.tensor(), call.sizes("num_lower"),
                                                       call.sizes("num_upper")});
                }),
      operation("tf.linalg.diag",
                [](Called call) { return diagonal_matrix(call.tensor(), call.integer("k", 0)); }),
      operation(
          "tf.linalg.diag_part",
          [](Called call) { return diagonal_of(call.tensor(), call.integer("k", 0), -2, -1); }),
      operation("tf.linalg.adjoint tf.linalg.matrix_transpose",
                [](Called call) { return swap_last_axes(call.tensor()); }),
      operation("tf.linalg.trace",
                [](Called call) {
                  return reduce("ReduceSum", diagonal_of(call.tensor(), 0, -2, -1), {-1});
                }),
      dot_product("ops.Dot", -2),
      dot_product("ops.Inner", -1),
      triangle("ops.Tril", false),
      triangle("ops.Triu", true),
  };
}

}  // namespace graftwork::keras
