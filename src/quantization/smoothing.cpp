#include <algorithm>
#include <array>
#include <cmath>

#include "quantization/calibrating.h"

namespace graftwork::quantization {
namespace {

constexpr std::array kAlphas = {0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9};
constexpr double kLargestFactor = 256;

/// Smoothing may cost a Mul, so it must leave at most this share of the squared error.
constexpr double kWorthwhileShare = 0.8;

/// Fewer do not show the range of each channel.
constexpr uint64_t kFewestVectors = 256;

struct Columns {
  Floats magnitudes;
  Floats squares;
};

Columns measure_columns(std::span<Weight* const> weights) {
  const int64_t width = weights.front()->width();
  Columns columns = {Floats(width), Floats(width)};
  for (const Weight* const weight : weights) {
    for_each_part(weight->as_matrix(weight->seen), [&](int64_t, const calibration::Block& rows) {
      for (int64_t row = 0; row < rows.rows; ++row) {
        for (int64_t column = 0; column < width; ++column) {
          const float value = rows.row(row)[column];
          columns.magnitudes[column] = std::max(columns.magnitudes[column], std::abs(value));
          columns.squares[column] += value * value;
        }
      }
    });
  }
  return columns;
}

/// Around 1, so that half precision holds the results.
Floats factors_at(double alpha, const Columns& columns, const Observation& input) {
  // A channel that is quiet in the samples may not stay so, and would then be clipped.
  Floats magnitudes(input.lows.size());
  std::ranges::transform(input.lows, input.highs, magnitudes.begin(),
                         [](float low, float high) { return std::max(-low, high); });
  Floats sorted = magnitudes;
  std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
  const float median = sorted[sorted.size() / 2];

  std::vector<double> logarithms;
  double sum = 0;
  double count = 0;
  for (size_t column = 0; column < input.lows.size(); ++column) {
    const double logarithm = alpha * std::log(std::max(magnitudes[column], median)) -
                             (1 - alpha) * std::log(columns.magnitudes[column]);
    logarithms.push_back(logarithm);
    sum += std::isfinite(logarithm) ? logarithm : 0;
    count += std::isfinite(logarithm) ? 1 : 0;
  }
  Floats factors;
  for (const double logarithm : logarithms) {
    const double factor = std::isfinite(logarithm) ? std::exp(logarithm - sum / count) : 1;
    factors.push_back(static_cast<float>(std::clamp(factor, 1 / kLargestFactor, kLargestFactor)));
  }
  return factors;
}

/// For each set of factors, the sum over all outputs of the square of their weights' step.
std::vector<double> squared_steps(std::span<Weight* const> weights,
                                  const std::vector<Floats>& candidates) {
  std::vector<double> sums(candidates.size());
  for (const Weight* const weight : weights) {
    Floats scaled(weight->width());
    for_each_part(weight->as_matrix(weight->seen), [&](int64_t, const calibration::Block& rows) {
      for (int64_t row = 0; row < rows.rows; ++row) {
        for (size_t index = 0; index < candidates.size(); ++index) {
          std::copy_n(rows.row(row), rows.columns, scaled.begin());
          kernels::multiply_floats(scaled, candidates[index]);
          float magnitude = 0;
          kernels::find_magnitudes(scaled, scaled.size(), {&magnitude, 1});
          sums[index] += std::pow(magnitude / weight->precision.grid.most, 2);
        }
      }
    });
  }
  return sums;
}

/// Each rounding error is taken for noise that is even across one step.
double expected_error(const Floats& factors, double weight_steps, const Columns& columns,
                      const Observation& input, const Recipe& recipe) {
  Range range;
  double weight_energy = 0;
  double input_energy = 0;
  for (size_t column = 0; column < factors.size(); ++column) {
    const float factor = factors[column];
    range = {std::min(range.low, input.lows[column] / factor),
             std::max(range.high, input.highs[column] / factor)};
    weight_energy += columns.squares[column] * factor * factor;
    input_energy += input.mean_squares[column] / (factor * factor);
  }
  const double step = InputGrid(recipe, range, DType::Float32).step;
  return step * step * weight_energy + weight_steps * input_energy;
}

}  // namespace

Floats smoothing_factors(std::span<Weight* const> weights, const Observation& input,
                         const Recipe& recipe, std::optional<double> alpha) {
  if (!alpha && input.count < kFewestVectors * input.lows.size()) {
    return {};
  }
  const Columns columns = measure_columns(weights);
  if (alpha) {
    return factors_at(*alpha, columns, input);
  }
  std::vector<Floats> candidates = {Floats(input.lows.size(), 1)};
  for (const double each : kAlphas) {
    candidates.push_back(factors_at(each, columns, input));
  }
  std::vector<double> errors = squared_steps(weights, candidates);
  for (size_t index = 0; index < errors.size(); ++index) {
    errors[index] = expected_error(candidates[index], errors[index], columns, input, recipe);
  }
  errors.front() *= kWorthwhileShare;
  const auto best = std::ranges::min_element(errors) - errors.begin();
  return best == 0 ? Floats() : candidates[best];
}

}  // namespace graftwork::quantization
