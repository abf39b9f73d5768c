#include "internal/calibration/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/moments.h"
#include "calibration/sweep.h"
#include "internal/base/checked.h"
#include "internal/base/parallel.h"

namespace graftwork::calibration {
namespace {

constexpr int kAwqPowers = 20;
constexpr int kShrinks = 10;
constexpr float kShrinkStep = 0.05F;
constexpr float kWidestFactor = 256;
constexpr int64_t kRowsAtOnce = 128;

std::span<float> all_of(const Block& block) { return {block.data, block.row(block.rows)}; }

Floats copy_of(const Block& block) { return {block.data, block.row(block.rows)}; }

/// Calls `work(first, rows)` on all threads.
void for_each_band(const Block& weights, const Execution& execution,
                   const std::function<void(int64_t, const Block&)>& work) {
  parallel_for(divide_up(weights.rows, kRowsAtOnce), execution, [&](uint64_t band) {
    const auto first = static_cast<int64_t>(band) * kRowsAtOnce;
    work(first,
         weights.part(first, 0, std::min(kRowsAtOnce, weights.rows - first), weights.columns));
  });
}

/// For each group, the sum of squares that its rounding errors give by themselves.
Floats group_errors(const quant::Grid& grid, const quant::Scales& scales, const Block& weights,
                    const Block& moments) {
  Floats change = copy_of(weights);
  quant::round_rows(grid, scales, weights.columns, change);
  std::ranges::transform(change, all_of(weights), change.begin(), std::minus<>());
  const int64_t groups = grid.groups_in(weights.columns);
  Floats errors(weights.rows * groups);
  Floats products(weights.rows * grid.group);
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = group * grid.group;
    const int64_t width = std::min(grid.group, weights.columns - first);
    const Block own = as_block(change, weights.columns).part(0, first, weights.rows, width);
    const Block result = {products.data(), weights.rows, width, width};
    multiply(1, own, moments.part(first, first, width, width), 0, result);
    for (int64_t row = 0; row < weights.rows; ++row) {
      errors[row * groups + group] =
          std::transform_reduce(own.row(row), own.row(row) + width, result.row(row), 0.0F);
    }
  }
  return errors;
}

/// Column i of the result is column `order[i]`.
Floats with_columns(const Block& block, const Shape& order, const Execution& execution) {
  Floats result(block.rows * block.columns);
  for_each_row(block.rows, execution, [&](int64_t row) {
    std::ranges::transform(order, &result[row * block.columns],
                           [&](int64_t column) { return block.row(row)[column]; });
  });
  return result;
}

Floats moments_in(const Shape& order, const Block& moments) {
  Floats result;
  result.reserve(moments.rows * moments.columns);
  for (const int64_t row : order) {
    for (const int64_t column : order) {
      result.push_back(moments.row(row)[column]);
    }
  }
  return result;
}

Floats awq_factors(const Floats& magnitudes, float power) {
  const float largest = std::ranges::max(magnitudes);
  Floats factors;
  for (const float magnitude : magnitudes) {
    const float share = largest > 0 ? magnitude / largest : 1;
    factors.push_back(std::max(std::pow(share, power), 1 / (kWidestFactor * kWidestFactor)));
  }
  const float middle = std::sqrt(std::ranges::min(factors));
  std::ranges::for_each(factors, [&](float& factor) { factor /= middle; });
  return factors;
}

double awq_error(const GridWeights& layer, const Floats& factors, const Block& moments,
                 const Execution& execution) {
  const int64_t width = layer.weights.columns;
  Floats change = copy_of(layer.weights);
  for_each_band(as_block(change, width), execution, [&](int64_t first, const Block& rows) {
    multiply_columns(rows, factors);
    quant::round_rows(*layer.grid, quant::fit_rows(*layer.grid, all_of(rows), width), width,
                      all_of(rows));
    for (int64_t row = 0; row < rows.rows; ++row) {
      for (int64_t column = 0; column < width; ++column) {
        float& value = rows.row(row)[column];
        value = value / factors[column] - layer.weights.row(first + row)[column];
      }
    }
  });
  return output_energy(as_block(change, width), moments);
}

}  // namespace

void multiply_columns(const Block& block, const Floats& factors) {
  for (int64_t row = 0; row < block.rows; ++row) {
    kernels::multiply_floats({block.row(row), factors.size()}, factors);
  }
}

quant::Scales search_scales(const quant::Grid& grid, const Block& weights, const Block& moments,
                            const Execution& execution) {
  quant::Scales best = quant::fit_rows(grid, all_of(weights), weights.columns);
  if (grid.group == 0 || grid.bits() == 8) {
    return best;
  }
  const BlasThreads one_each(1);
  for_each_band(weights, execution, [&](int64_t first_row, const Block& rows) {
    const int64_t first = first_row * grid.groups_in(rows.columns);
    Floats least;
    for (int shrink = 0; shrink < kShrinks; ++shrink) {
      const quant::Scales scales = quant::fit_rows(grid, all_of(rows), rows.columns,
                                                   1 - kShrinkStep * static_cast<float>(shrink));
      const Floats errors = group_errors(grid, scales, rows, moments);
      if (shrink == 0) {
        least = errors;
      }
      for (size_t index = 0; index < errors.size(); ++index) {
        if (errors[index] < least[index]) {
          least[index] = errors[index];
          best.steps[first + index] = scales.steps[index];
          best.zeros[first + index] = scales.zeros[index];
        }
      }
    }
  });
  return best;
}

std::string round_by_gptq(const quant::Grid& grid, const quant::Scales& scales,
                          const Block& weights, const Block& moments, bool prunes,
                          const Execution& execution) {
  const int64_t width = weights.columns;
  Shape order(width);
  std::iota(order.begin(), order.end(), 0);
  if (!prunes) {  // Groups of four must stay together.
    std::ranges::stable_sort(order, std::greater<>(),
                             [&](int64_t column) { return moments.row(column)[column]; });
  }
  Shape turns(width);
  for (int64_t turn = 0; turn < width; ++turn) {
    turns[order[turn]] = turn;
  }
  std::optional<InverseFactor> inverse;
  if (Floats ordered = moments_in(order, moments); mean_diagonal(moments) != 0) {
    inverse = factor_moments(as_block(ordered, width));
  }
  std::string remark =
      inverse ? inverse->remark() : "has no usable statistics, and was rounded to the nearest";
  if (!inverse) {
    inverse = {Floats(width * width)};
    for (int64_t index = 0; index < width; ++index) {
      inverse->values[index * width + index] = 1;
    }
  }
  const Block factor = as_block(inverse->values, width);
  const Floats importance = prunes ? importance_of_columns(moments, factor) : Floats();
  Floats swept = with_columns(weights, order, execution);
  sweep(as_block(swept, width), factor, execution, [&](const SweptRow& row) {
    std::array<bool, 4> goes = {};
    for (int64_t place = 0; place < row.columns(); ++place) {
      if (prunes && place % 4 == 0) {
        goes = least_important(row.weights + place, &importance[row.first_column + place]);
      }
      const int64_t column = order[row.first_column + place];
      const int64_t group = row.index * grid.groups_in(width) + column / grid.group_in(width);
      float& result = weights.row(row.index)[column];
      const float step = scales.steps[group];
      float wanted = goes[place % 4] || result == 0 ? 0 : row.weights[place];
      if (const int64_t other = column ^ 1;
          grid.limits_pairs && other < width && turns[other] < turns[column]) {
        const float limit = quant::Grid::kLargestPair * step;
        const float settled = weights.row(row.index)[other];
        wanted = std::clamp(wanted, -limit - settled, limit - settled);
      }
      result = grid.nearest(wanted, step, scales.zeros[group]);
      row.settle(place, result);
    }
  });
  return remark;
}

Floats search_awq_factors(std::span<const GridWeights> layers, const Floats& mean_magnitudes,
                          const Block& moments, const Execution& execution) {
  Floats best;
  double least = 0;
  for (int step = 0; step < kAwqPowers; ++step) {
    Floats factors = awq_factors(mean_magnitudes, static_cast<float>(step) / kAwqPowers);
    double error = 0;
    for (const GridWeights& layer : layers) {
      error += awq_error(layer, factors, moments, execution);
    }
    if (step == 0 || error < least) {
      least = error;
      best = step == 0 ? Floats() : std::move(factors);
    }
  }
  return best;
}

}  // namespace graftwork::calibration
