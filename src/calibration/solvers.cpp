#include "calibration/solvers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "internal/base/checked.h"
#include "internal/base/parallel.h"

namespace graftwork::calibration {
namespace {

// SparseGPT's own: columns are updated in blocks, and 1% of the mean diagonal is added to it.
constexpr int64_t kBlockColumns = 128;
constexpr double kDamping = 0.01;
constexpr double kLargestDamping = 10;
constexpr int64_t kRowsAtOnce = 256;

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

void for_each_row(int64_t rows, const Execution& execution,
                  const std::function<void(int64_t)>& work) {
  parallel_for(divide_up(rows, kRowsAtOnce), execution, [&](uint64_t part) {
    const auto first = static_cast<int64_t>(part) * kRowsAtOnce;
    for (int64_t row = first; row < std::min(rows, first + kRowsAtOnce); ++row) {
      work(row);
    }
  });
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

/// Prunes one row of a block from left to right, and spreads each loss over the weights after it.
void prune_and_compensate(float* row, const Block& factor, const float* importance, float* losses) {
  Group goes = {};
  for (int64_t column = 0; column < factor.columns; ++column) {
    if (column % 4 == 0) {
      goes = least_important(row + column, importance + column);
    }
    losses[column] = 0;
    if (!goes[column % 4]) {
      continue;
    }
    const float* const shares = factor.row(column);
    const float loss = losses[column] = std::exchange(row[column], 0) / shares[column];
    for (int64_t later = column + 1; later < factor.columns; ++later) {
      row[later] -= loss * shares[later];
    }
  }
}

void sparse_gpt(const Block& weights, const Block& factor, const Floats& norms,
                const Execution& execution) {
  const int64_t width = weights.columns;
  Floats importance(width);
  for (int64_t column = 0; column < width; ++column) {
    importance[column] = norms[column] == 0 ? 0 : 1 / factor.row(column)[column];
  }
  Floats storage(weights.rows * kBlockColumns);
  for (int64_t first = 0; first < width; first += kBlockColumns) {
    const int64_t count = std::min(kBlockColumns, width - first);
    const Block losses = {storage.data(), weights.rows, count, count};
    const Block own = factor.part(first, first, count, count);
    for_each_row(weights.rows, execution, [&](int64_t row) {
      prune_and_compensate(weights.row(row) + first, own, &importance[first], losses.row(row));
    });
    if (const int64_t next = first + count; next < width) {
      multiply(-1, losses, factor.part(first, next, count, width - next), 1,
               weights.part(0, next, weights.rows, width - next));
    }
  }
}

/// Empty if the damping is too little.
Floats damped_factor(const Block& moments, double mean, double damping) {
  Floats values(moments.data, moments.row(moments.rows));
  // Scaled to a mean of 1, so that neither tiny nor huge activations leave the range of a float.
  for (float& value : values) {
    value = static_cast<float>(value / mean);
  }
  const Block square = as_block(values, moments.columns);
  for (int64_t index = 0; index < square.rows; ++index) {
    square.row(index)[index] += static_cast<float>(damping);
  }
  return factor_inverse(square) ? std::move(values) : Floats();
}

}  // namespace

std::string prune_matrix(PruneMethod method, const Block& weights, const Block& moments,
                         const Execution& execution) {
  Floats norms(moments.rows, 1);
  double mean = 0;
  for (int64_t index = 0; index < moments.rows && method != PruneMethod::Magnitude; ++index) {
    norms[index] = std::sqrt(moments.row(index)[index]);
    mean += static_cast<double>(moments.row(index)[index]) / static_cast<double>(moments.rows);
  }
  if (method != PruneMethod::SparseGpt || mean == 0) {
    zero_least_important(weights, norms, execution);
    return mean == 0 && method != PruneMethod::Magnitude
               ? "saw only zeros, and was pruned by magnitude"
               : "";
  }
  double damping = kDamping;
  while (damping <= kLargestDamping) {
    if (Floats factor = damped_factor(moments, mean, damping); !factor.empty()) {
      sparse_gpt(weights, as_block(factor, moments.columns), norms, execution);
      return damping == kDamping
                 ? ""
                 : fmt::format("has singular statistics, and was damped by {}", damping);
    }
    damping *= 10;
  }
  zero_least_important(weights, norms, execution);
  return "has singular statistics, and was pruned as Wanda does";
}

double output_energy(const Block& weights, const Block& moments) {
  Floats storage(std::min(weights.rows, 4 * kRowsAtOnce) * weights.columns);
  double energy = 0;
  for (int64_t first = 0; first < weights.rows; first += 4 * kRowsAtOnce) {
    const int64_t count = std::min(weights.rows - first, 4 * kRowsAtOnce);
    const Block rows = weights.part(first, 0, count, weights.columns);
    multiply(1, rows, moments, 0, {storage.data(), count, weights.columns, weights.columns});
    energy = std::inner_product(rows.data, rows.row(count), storage.data(), energy);
  }
  return std::max(energy, 0.0);
}

}  // namespace graftwork::calibration
