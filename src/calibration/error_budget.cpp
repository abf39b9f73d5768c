#include "calibration/error_budget.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "graftwork/tensor/measure.h"

namespace graftwork::calibration {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr uint64_t kProgressSteps = 10000;

void set_weights(const Trial& trial, const std::vector<bool>& is_dense) {
  for (size_t index = 0; index < is_dense.size(); ++index) {
    const Layer& layer = trial.layers->at(index);
    layer.constant->tensor = is_dense[index] ? layer.dense : trial.pruned[index];
  }
}

Activations run_from(size_t first, Activations activations, const Trial& trial) {
  for (const Stage& stage : std::span(*trial.stages).subspan(first)) {
    activations.advance(stage, trial.runtime);
  }
  return activations;
}

/// The twins tell which of the results are padding, once for all trials.
Activations run_with_twins(std::span<const Batch> batches, const Trial& trial) {
  return run_from(0, {*trial.model, batches, Activations::Twins::Run}, trial);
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

double output_error(const Trial& trial, const Activations& expected, const Activations& actual) {
  double largest = 0;
  for (const Value* const output : trial.outputs) {
    largest = std::max(largest, relative_error(expected.of(output), actual.of(output)));
  }
  return largest;
}

/// Without one, any error would pass.
void require_finite_value(const Trial& trial, const Activations& expected) {
  for (const Value* const output : trial.outputs) {
    for (const Activation& batch : expected.of(output)) {
      if (summarize_tensor(batch.values).finite != 0) {
        return;
      }
    }
  }
  throw Error(ErrorCode::InvalidInput,
              "gives no finite value for the held-out samples, so no error can be measured");
}

/// The layers, the worst first. The model must be dense.
std::vector<size_t> rank_layers(const Trial& trial, const Batch& probe) {
  const std::vector<Stage>& stages = *trial.stages;
  const Activations expected = run_with_twins({&probe, 1}, trial);
  Activations so_far(*trial.model, {&probe, 1}, Activations::Twins::Skip);
  double total = 0;
  for (size_t index = 0; index < stages.size(); ++index) {
    total += static_cast<double>(stages[index].layers.size() * (stages.size() - index));
  }
  Steps steps(trial.execution, "ranking layers", total);
  std::vector<double> harm(trial.layers->size());
  for (size_t index = 0; index < stages.size(); ++index) {
    so_far.advance(stages[index], trial.runtime);
    for (const size_t place : stages[index].layers) {
      const Layer& layer = trial.layers->at(place);
      layer.constant->tensor = trial.pruned[place];
      const double error = output_error(trial, expected, run_from(index + 1, so_far, trial));
      layer.constant->tensor = layer.dense;
      harm[place] = error * error / std::max(trial.multiply_adds[place], 1.0);
      steps.advance(static_cast<double>(stages.size() - index));
    }
  }
  std::vector<size_t> order(harm.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t place) { return harm[place]; });
  return order;
}

}  // namespace

void Steps::advance(double amount) {
  done_ = std::min(done_ + amount, total_);
  if (execution_->on_progress) {
    const double share = total_ > 0 ? done_ / total_ : 1;
    execution_->on_progress({activity_, static_cast<uint64_t>(std::lround(share * kProgressSteps)),
                             kProgressSteps, /*counts_bytes=*/false});
  }
}

Budget keep_within(double limit, const Trial& trial, const Batch& probe,
                   std::span<const Batch> held_out) {
  const size_t count = trial.layers->size();
  const Activations start(*trial.model, held_out, Activations::Twins::Skip);
  Budget best = {std::vector(count, true)};
  set_weights(trial, best.is_dense);
  const Activations expected = run_with_twins(held_out, trial);
  require_finite_value(trial, expected);
  const auto try_out = [&](const std::vector<bool>& is_dense) {
    set_weights(trial, is_dense);
    const double error = output_error(trial, expected, run_from(0, start, trial));
    if (error <= limit) {
      best = {is_dense, error};
    }
    set_weights(trial, best.is_dense);
    return error <= limit;
  };
  if (try_out(std::vector(count, false))) {
    return best;
  }
  const std::vector<size_t> order = rank_layers(trial, probe);
  const size_t tries = std::bit_width(count);
  Steps steps(trial.execution, "choosing layers", static_cast<double>(2 * tries));
  size_t too_few = 0;
  for (size_t enough = count; enough - too_few > 1; steps.advance(1)) {
    const size_t middle = std::midpoint(too_few, enough);
    std::vector<bool> is_dense(count);
    for (const size_t place : std::span(order).first(middle)) {
      is_dense[place] = true;
    }
    (try_out(is_dense) ? enough : too_few) = middle;
  }
  // The layer at `too_few` did not fit, but a smaller one before it may.
  for (size_t back = 1; back <= std::min(tries, too_few); ++back, steps.advance(1)) {
    std::vector<bool> is_dense = best.is_dense;
    is_dense[order[too_few - back]] = false;
    try_out(is_dense);
  }
  return best;
}

}  // namespace graftwork::calibration
