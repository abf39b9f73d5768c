#include "calibration/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace graftwork::calibration {
namespace {

constexpr int64_t kBlockColumns = 128;
constexpr double kLargestDamping = 10;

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

double mean_diagonal(const Block& moments) {
  double mean = 0;
  for (int64_t index = 0; index < moments.rows; ++index) {
    mean += static_cast<double>(moments.row(index)[index]) / static_cast<double>(moments.rows);
  }
  return mean;
}

std::optional<InverseFactor> factor_moments(const Block& moments) {
  const double mean = mean_diagonal(moments);
  double damping = kUsualDamping;
  while (damping <= kLargestDamping) {
    if (Floats values = damped_factor(moments, mean, damping); !values.empty()) {
      return InverseFactor{std::move(values), damping};
    }
    damping *= 10;
  }
  return std::nullopt;
}

std::string InverseFactor::remark() const {
  return damping == kUsualDamping
             ? ""
             : fmt::format("has singular statistics, and was damped by {}", damping);
}

Floats importance_of_columns(const Block& moments, const Block& factor) {
  Floats importance(moments.columns);
  for (int64_t column = 0; column < moments.columns; ++column) {
    importance[column] = moments.row(column)[column] == 0 ? 0 : 1 / factor.row(column)[column];
  }
  return importance;
}

std::array<bool, 4> least_important(const float* weights, const float* importance) {
  const auto cost = [&](size_t index) {
    return std::tuple(std::abs(weights[index]) * importance[index], std::abs(weights[index]),
                      index);
  };
  std::array<bool, 4> goes = {};
  for (size_t index = 0; index < 4; ++index) {
    size_t cheaper = 0;
    for (size_t other = 0; other < 4; ++other) {
      cheaper += cost(other) < cost(index) ? 1 : 0;
    }
    goes[index] = cheaper < 2;
  }
  return goes;
}

void SweptRow::settle(int64_t column, float value) const {
  const float* const shares = factor.row(column);
  const float error = (std::exchange(weights[column], value) - value) / shares[column];
  errors[column] = error;
  for (int64_t later = column + 1; later < factor.columns; ++later) {
    weights[later] -= error * shares[later];
  }
}

void sweep(const Block& weights, const Block& factor, const Execution& execution,
           const std::function<void(const SweptRow&)>& settle_row) {
  const int64_t width = weights.columns;
  Floats storage(weights.rows * kBlockColumns);
  for (int64_t first = 0; first < width; first += kBlockColumns) {
    const int64_t count = std::min(kBlockColumns, width - first);
    const Block errors = {storage.data(), weights.rows, count, count};
    const Block own = factor.part(first, first, count, count);
    for_each_row(weights.rows, execution, [&](int64_t row) {
      std::fill_n(errors.row(row), count, 0.0F);
      settle_row({weights.row(row) + first, row, first, own, errors.row(row)});
    });
    // The later blocks make up for all of this one's errors in one product.
    if (const int64_t next = first + count; next < width) {
      multiply(-1, errors, factor.part(first, next, count, width - next), 1,
               weights.part(0, next, weights.rows, width - next));
    }
  }
}

}  // namespace graftwork::calibration
