#include "internal/calibration/error_budget.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "graftwork/tensor/measure.h"
#include "internal/calibration/matrix.h"
#include "internal/calibration/step_progress.h"

namespace graftwork::calibration {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double relative_error(const std::vector<Activation>& expected,
                      const std::vector<Activation>& actual) {
  double energy = 0;
  double loss = 0;
  for (size_t batch = 0; batch < expected.size(); ++batch) {
    if (expected[batch].values.shape() != actual[batch].values.shape()) {
      return kInfinity;
    }
    const Floats wanted = floats_of(expected[batch].values);
    const Floats got = floats_of(actual[batch].values);
    const std::vector<bool> is_padding =
        find_padding(expected[batch], wanted, std::nullopt).value_or(std::vector<bool>());
    for (size_t index = 0; index < wanted.size(); ++index) {
      const double value = wanted[index];
      if (std::isfinite(value) && (is_padding.empty() || !is_padding[index])) {
        energy += value * value;
        loss += (got[index] - value) * (got[index] - value);
      }
    }
  }
  return loss == 0 ? 0 : std::fmin(std::sqrt(loss / energy), kInfinity);
}

}  // namespace

double output_error(const Outputs& expected, const Outputs& actual) {
  double largest = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    largest = std::max(largest, relative_error(expected[index], actual[index]));
  }
  return largest;
}

void require_finite_value(const Outputs& expected) {
  for (const std::vector<Activation>& output : expected) {
    for (const Activation& batch : output) {
      if (summarize_tensor(batch.values).finite != 0) {
        return;
      }
    }
  }
  throw Error(ErrorCode::InvalidInput,
              "gives no finite value for the held-out samples, so no error can be measured");
}

Budget keep_within(double limit, size_t count,
                   const std::function<double(const std::vector<bool>&)>& error_with,
                   const std::function<std::vector<double>()>& measure_harm,
                   const Execution& execution) {
  Budget best = {std::vector(count, true)};
  const auto try_out = [&](const std::vector<bool>& is_spared) {
    const double error = error_with(is_spared);
    if (error <= limit) {
      best = {is_spared, error};
    }
    return error <= limit;
  };
  if (try_out(std::vector(count, false))) {
    return best;
  }
  const std::vector<double> harm = measure_harm();
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t place) { return harm[place]; });

  const size_t tries = std::bit_width(count);
  StepProgress steps(execution, "choosing layers", static_cast<double>(2 * tries));
  size_t too_few = 0;
  for (size_t enough = count; enough - too_few > 1; steps.advance(1)) {
    const size_t middle = std::midpoint(too_few, enough);
    std::vector<bool> is_spared(count);
    for (const size_t place : std::span(order).first(middle)) {
      is_spared[place] = true;
    }
    (try_out(is_spared) ? enough : too_few) = middle;
  }
  // The layer at `too_few` did not fit, but a smaller one before it may.
  for (size_t back = 1; back <= std::min(tries, too_few); ++back, steps.advance(1)) {
    std::vector<bool> is_spared = best.is_spared;
    is_spared[order[too_few - back]] = false;
    try_out(is_spared);
  }
  return best;
}

}  // namespace graftwork::calibration
