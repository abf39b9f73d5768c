#include "calibration/pruning_solvers.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <tuple>

#include "calibration/sweep.h"

namespace graftwork::calibration {
namespace {

using Group = std::array<bool, 4>;

/// The two of four whose loss costs least. Ties, as between dead channels, go by magnitude.
Group least_important(const float* weights, const float* importance) {
  const auto cost = [&](size_t index) {
    return std::tuple(std::abs(weights[index]) * importance[index], std::abs(weights[index]),
                      index);
  };
  Group goes = {};
  for (size_t index = 0; index < 4; ++index) {
    size_t cheaper = 0;
    for (size_t other = 0; other < 4; ++other) {
      cheaper += cost(other) < cost(index) ? 1 : 0;
    }
    goes[index] = cheaper < 2;
  }
  return goes;
}

void zero_least_important(const Block& weights, const Floats& importance,
                          const Execution& execution) {
  for_each_row(weights.rows, execution, [&](int64_t index) {
    float* const row = weights.row(index);
    for (int64_t first = 0; first < weights.columns; first += 4) {
      const Group goes = least_important(row + first, &importance[first]);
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
  Floats importance(weights.columns);
  for (int64_t column = 0; column < weights.columns; ++column) {
    importance[column] = moments.row(column)[column] == 0 ? 0 : 1 / factor.row(column)[column];
  }
  sweep(weights, factor, execution, [&](const SweptRow& row) {
    for (int64_t first = 0; first < row.columns(); first += 4) {
      const Group goes =
          least_important(row.weights + first, &importance[row.first_column + first]);
      for (int64_t place = 0; place < 4; ++place) {
        if (goes[place]) {
          row.settle(first + place, 0);
        }
      }
    }
  });
  return inverse->damping == kUsualDamping
             ? ""
             : fmt::format("has singular statistics, and was damped by {}", inverse->damping);
}

}  // namespace

Solver pruning_solver(PruneMethod method, const Execution& execution) {
  return [method, execution](const Block& weights, const Block& moments) {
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
