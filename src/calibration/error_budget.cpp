#include "calibration/error_budget.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "calibration/step_progress.h"
#include "graftwork/tensor/measure.h"

namespace graftwork::calibration {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void set_weights(const Solution& solution, const std::vector<bool>& is_original) {
  for (size_t index = 0; index < is_original.size(); ++index) {
    const Layer& layer = solution.layers->at(index);
    layer.constant->tensor = is_original[index] ? layer.original : solution.solved[index];
  }
}

Activations run_from(size_t first, Activations activations, const Solution& solution) {
  for (const Stage& stage : std::span(*solution.stages).subspan(first)) {
    activations.advance(stage, solution.runtime);
  }
  return activations;
}

/// The perturbed run tells which of the results are padding, once for all comparisons.
Activations run_with_perturbed(std::span<const Batch> batches, const Solution& solution) {
  return run_from(0, {*solution.model, batches, Activations::Perturbed::Run}, solution);
}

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

double output_error(const Solution& solution, const Activations& expected,
                    const Activations& actual) {
  double largest = 0;
  for (const Value* const output : solution.outputs) {
    largest = std::max(largest, relative_error(expected.of(output), actual.of(output)));
  }
  return largest;
}

/// Without one, any error would pass.
void require_finite_value(const Solution& solution, const Activations& expected) {
  for (const Value* const output : solution.outputs) {
    for (const Activation& batch : expected.of(output)) {
      if (summarize_tensor(batch.values).finite != 0) {
        return;
      }
    }
  }
  throw Error(ErrorCode::InvalidInput,
              "gives no finite value for the held-out samples, so no error can be measured");
}

/// The layers, the worst first. The model must have its original weights.
std::vector<size_t> rank_layers(const Solution& solution, const Batch& probe) {
  const std::vector<Stage>& stages = *solution.stages;
  const Activations expected = run_with_perturbed({&probe, 1}, solution);
  Activations so_far(*solution.model, {&probe, 1}, Activations::Perturbed::Skip);
  double total = 0;
  for (size_t index = 0; index < stages.size(); ++index) {
    total += static_cast<double>(stages[index].layers.size() * (stages.size() - index));
  }
  StepProgress steps(solution.execution, "ranking layers", total);
  std::vector<double> harm(solution.layers->size());
  for (size_t index = 0; index < stages.size(); ++index) {
    so_far.advance(stages[index], solution.runtime);
    for (const size_t place : stages[index].layers) {
      const Layer& layer = solution.layers->at(place);
      layer.constant->tensor = solution.solved[place];
      const double error = output_error(solution, expected, run_from(index + 1, so_far, solution));
      layer.constant->tensor = layer.original;
      harm[place] = error * error / std::max(solution.multiply_adds[place], 1.0);
      steps.advance(static_cast<double>(stages.size() - index));
    }
  }
  std::vector<size_t> order(harm.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t place) { return harm[place]; });
  return order;
}

}  // namespace

Budget keep_within(double limit, const Solution& solution, const Batch& probe,
                   std::span<const Batch> held_out) {
  const size_t count = solution.layers->size();
  const Activations start(*solution.model, held_out, Activations::Perturbed::Skip);
  Budget best = {std::vector(count, true)};
  set_weights(solution, best.is_original);
  const Activations expected = run_with_perturbed(held_out, solution);
  require_finite_value(solution, expected);
  const auto try_out = [&](const std::vector<bool>& is_original) {
    set_weights(solution, is_original);
    const double error = output_error(solution, expected, run_from(0, start, solution));
    if (error <= limit) {
      best = {is_original, error};
    }
    set_weights(solution, best.is_original);
    return error <= limit;
  };
  if (try_out(std::vector(count, false))) {
    return best;
  }
  const std::vector<size_t> order = rank_layers(solution, probe);
  const size_t tries = std::bit_width(count);
  StepProgress steps(solution.execution, "choosing layers", static_cast<double>(2 * tries));
  size_t too_few = 0;
  for (size_t enough = count; enough - too_few > 1; steps.advance(1)) {
    const size_t middle = std::midpoint(too_few, enough);
    std::vector<bool> is_original(count);
    for (const size_t place : std::span(order).first(middle)) {
      is_original[place] = true;
    }
    (try_out(is_original) ? enough : too_few) = middle;
  }
  // The layer at `too_few` did not fit, but a smaller one before it may.
  for (size_t back = 1; back <= std::min(tries, too_few); ++back, steps.advance(1)) {
    std::vector<bool> is_original = best.is_original;
    is_original[order[too_few - back]] = false;
    try_out(is_original);
  }
  return best;
}

}  // namespace graftwork::calibration
