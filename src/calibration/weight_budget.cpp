#include "calibration/weight_budget.h"

#include "internal/calibration/step_progress.h"

namespace graftwork::calibration {
namespace {

void set_weights(const Solution& solution, const std::vector<bool>& is_original) {
  for (size_t index = 0; index < is_original.size(); ++index) {
    const Layer& layer = solution.layers->at(index);
    layer.constant->tensor = is_original[index] ? layer.original : solution.solved[index];
  }
}

Outputs run_from(size_t first, Activations activations, const Solution& solution) {
  for (const Stage& stage : std::span(*solution.stages).subspan(first)) {
    activations.advance(stage, {.runtime = solution.runtime});
  }
  Outputs outputs;
  for (const Value* const output : solution.outputs) {
    outputs.push_back(activations.of(output));
  }
  return outputs;
}

/// The perturbed run tells which of the results are padding, once for all comparisons.
Outputs run_with_perturbed(std::span<const Batch> batches, const Solution& solution) {
  return run_from(0, {*solution.model, batches, Activations::Perturbed::Run}, solution);
}

/// The model must have its original weights.
std::vector<double> measure_harm(const Solution& solution, const Batch& probe) {
  const std::vector<Stage>& stages = *solution.stages;
  const Outputs expected = run_with_perturbed({&probe, 1}, solution);
  Activations so_far(*solution.model, {&probe, 1}, Activations::Perturbed::Skip);
  double total = 0;
  for (size_t index = 0; index < stages.size(); ++index) {
    total += static_cast<double>(stages[index].layers.size() * (stages.size() - index));
  }
  StepProgress steps(solution.execution, "ranking layers", total);
  std::vector<double> harm(solution.layers->size());
  for (size_t index = 0; index < stages.size(); ++index) {
    so_far.advance(stages[index], {.runtime = solution.runtime});
    for (const size_t place : stages[index].layers) {
      const Layer& layer = solution.layers->at(place);
      layer.constant->tensor = solution.solved[place];
      const double error = output_error(expected, run_from(index + 1, so_far, solution));
      layer.constant->tensor = layer.original;
      harm[place] = error * error / std::max(solution.multiply_adds[place], 1.0);
      steps.advance(static_cast<double>(stages.size() - index));
    }
  }
  return harm;
}

}  // namespace

Budget choose_weights(double limit, const Solution& solution, const Batch& probe,
                      std::span<const Batch> held_out) {
  const std::vector<bool> none_solved(solution.layers->size(), true);
  const Activations start(*solution.model, held_out, Activations::Perturbed::Skip);
  set_weights(solution, none_solved);
  const Outputs expected = run_with_perturbed(held_out, solution);
  require_finite_value(expected);
  const auto error_with = [&](const std::vector<bool>& is_spared) {
    set_weights(solution, is_spared);
    return output_error(expected, run_from(0, start, solution));
  };
  const auto harm = [&] {
    set_weights(solution, none_solved);
    return measure_harm(solution, probe);
  };
  Budget budget = keep_within(limit, none_solved.size(), error_with, harm, solution.execution);
  set_weights(solution, budget.is_spared);
  return budget;
}

}  // namespace graftwork::calibration
