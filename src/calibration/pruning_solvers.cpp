#include "internal/calibration/pruning.h"

#include <array>
#include <cmath>

#include "calibration/sweep.h"

namespace graftwork::calibration {
namespace {

void zero_least_important(const Block& weights, const Floats& importance,
                          const Execution& execution) {
  for_each_row(weights.rows, execution, [&](int64_t index) {
    float* const row = weights.row(index);
    for (int64_t first = 0; first < weights.columns; first += 4) {
      const std::array goes = least_important(row + first, &importance[first]);
      for (int64_t place = 0; place < 4; ++place) {
        row[first + place] = goes[place] ? 0 : row[first + place];
      }
    }
  });
}

std::string solve_magnitude(const Block& weights, const Block& /*moments*/,
                            const Execution& execution) {
  zero_least_important(weights, Floats(weights.columns, 1), execution);
  return "";
}

std::string solve_wanda(const Block& weights, const Block& moments, const Execution& execution) {
  Floats norms(moments.rows);
  for (int64_t index = 0; index < moments.rows; ++index) {
    norms[index] = std::sqrt(moments.row(index)[index]);
  }
  zero_least_important(weights, norms, execution);
  return mean_diagonal(moments) == 0 ? "saw only zeros, and was pruned by magnitude" : "";
}

std::string solve_sparse_gpt(const Block& weights, const Block& moments,
                             const Execution& execution) {
  if (mean_diagonal(moments) == 0) {
    return solve_wanda(weights, moments, execution);
  }
  std::optional<InverseFactor> inverse = factor_moments(moments);
  if (!inverse) {
    solve_wanda(weights, moments, execution);
    return "has singular statistics, and was pruned as Wanda does";
  }
  const Block factor = as_block(inverse->values, moments.columns);
  const Floats importance = importance_of_columns(moments, factor);
  sweep(weights, factor, execution, [&](const SweptRow& row) {
    for (int64_t first = 0; first < row.columns(); first += 4) {
      const std::array goes =
          least_important(row.weights + first, &importance[row.first_column + first]);
      for (int64_t place = 0; place < 4; ++place) {
        if (goes[place]) {
          row.settle(first + place, 0);
        }
      }
    }
  });
  return inverse->remark();
}

}  // namespace

Solver pruning_solver(PruneMethod method, const Execution& execution) {
  return [method, execution](const Layer& /*layer*/, const Block& weights, const Block& moments) {
    switch (method) {
      case PruneMethod::Magnitude:
        return solve_magnitude(weights, moments, execution);
      case PruneMethod::Wanda:
        return solve_wanda(weights, moments, execution);
      case PruneMethod::SparseGpt:
        break;
    }
    return solve_sparse_gpt(weights, moments, execution);
  };
}

}  // namespace graftwork::calibration
