#include <algorithm>
#include <cmath>

#include "graftwork/tensor/measure.h"
#include "internal/analysis/cost.h"
#include "internal/calibration/error_budget.h"
#include "internal/calibration/step_progress.h"
#include "quantization/calibrating.h"
#include "quantization/rewriting.h"

namespace graftwork::quantization {

using namespace calibration;

namespace {

class Judge {
 public:
  Judge(Calibration& state, const std::vector<Weight>& weights, std::vector<Weight>& wider)
      : state_(&state),
        options_(&state.options->calibration),
        weights_(&weights),
        wider_(&wider),
        facts_(infer_at(state.batches.calibrating.front(), *state.model)),
        running_{.runtime = options_->runtime, .seeds_random_nodes = true} {
    for (const Value* const output : measurable_outputs(*state.model, *facts_)) {
      if (std::ranges::count(outputs_, output->name()) == 0) {
        outputs_.push_back(output->name());
      }
    }
  }

  Choice run() {
    const std::vector<bool> none(weights_->size());
    CalibrationReport& report = state_->report->calibration.emplace(state_->batches.report());
    if (outputs_.empty() && options_->max_error) {
      throw Error(ErrorCode::Unsupported, "has no float output whose error could be measured");
    }
    if (outputs_.empty()) {
      state_->report->warnings.emplace_back("no output is a float, so no error was measured");
      return finish(none, report);
    }
    expected_ =
        run_in_stages(*state_->original, outputs_, state_->batches.held_out, true, running_);
    require_finite_value(expected_);
    if (!options_->max_error) {
      report.output_error = error_of_all();
      return finish(none, report);
    }
    const Budget budget = keep_within(*options_->max_error, weights_->size(),
                                      std::bind_front(&Judge::error_with, this),
                                      std::bind_front(&Judge::rank, this), options_->execution);
    report.output_error = budget.error;
    if (!wider_->empty() && std::ranges::count(budget.is_spared, false) == 0) {
      report.output_error = error_with(budget.is_spared);
    }
    return finish(budget.is_spared, report);
  }

 private:
  Choice choice_of(const std::vector<bool>& is_spared) const {
    Choice choice;
    for (size_t index = 0; index < is_spared.size(); ++index) {
      const bool is_wider = is_spared[index] && !wider_->empty();
      (is_spared[index] && !is_wider ? choice.spared : choice.quantized)
          .push_back(&(is_wider ? *wider_ : *weights_)[index]);
    }
    return choice;
  }

  /// The result runs as it would be written. TensorRT's form has no kernels here, and is emulated.
  Outputs results_of(std::span<const Weight* const> weights, std::span<const Batch> batches) const {
    RunnerOptions running = running_;
    running.isolated = true;
    if (state_->recipe->is_for_tensorrt()) {
      running.runtime.session_entries.emplace("session.disable_quant_qdq", "1");
      running.unoptimized = std::ranges::any_of(
          weights, [](const Weight* weight) { return weight->seen.dtype() != DType::Float32; });
    }
    const Rewritten result =
        rewrite_layers(*state_->model, *state_->facts, *state_->recipe, state_->ranges, weights);
    return run_in_stages(result.model, outputs_, batches, false, running);
  }

  double error_with(const std::vector<bool>& is_spared) const {
    return output_error(expected_,
                        results_of(choice_of(is_spared).quantized, state_->batches.held_out));
  }

  std::optional<double> error_of_all() const {
    const Outputs actual = results_of(choice_of(std::vector<bool>(weights_->size())).quantized,
                                      state_->batches.held_out);
    const double error = output_error(expected_, actual);
    if (std::isfinite(error)) {
      return error;
    }
    const auto is_finite = [](const Activation& batch) {
      const Statistics values = summarize_tensor(batch.values);
      return values.nans + values.infinities == 0;
    };
    for (size_t index = 0; index < actual.size(); ++index) {
      if (!std::ranges::all_of(actual[index], is_finite) &&
          (!std::ranges::equal(actual[index], expected_[index], {}, shape_of, shape_of)
               ? std::ranges::all_of(expected_[index], is_finite)
               : !std::isfinite(output_error({expected_[index]}, {actual[index]})))) {
        throw Error(ErrorCode::CheckFailed,
                    "is not finite once the model is quantized, so nothing was written; the option "
                    "`max_error` spares the layers that cause it",
                    {}, describe("output", outputs_[index]));
      }
    }
    state_->report->warnings.emplace_back(
        "no error was measured, as an output changes its shape or had only zeros");
    return std::nullopt;
  }

  static const Shape& shape_of(const Activation& batch) { return batch.values.shape(); }

  double multiply_adds_of(const Weight& weight) const {
    double amount = 0;
    for (const Weight::Use& use : weight.uses) {
      amount += count_multiply_adds(*use.node, *facts_);
    }
    return amount;
  }

  /// 8 bits stand in for the spared layers, if the budget holds with all of them so.
  void try_wider() {
    const Recipe recipe = state_->recipe->widened();
    for (const Weight& weight : *weights_) {
      Weight& other = wider_->emplace_back(weight);
      other.precision = recipe.precision_for(weight, *state_->facts).value_or(weight.precision);
      other.solved.reset();
      other.factors.clear();
      other.steps = other.zeros = std::nullopt;
      settle_weight(*state_, other);
    }
    if (!(error_with(std::vector(weights_->size(), true)) <= options_->max_error)) {
      wider_->clear();
    }
  }

  /// The squared error that each layer causes alone, over its shares of the work and of the size.
  std::vector<double> rank() {
    if (state_->recipe->has_four_bits()) {
      try_wider();
    }
    const std::span probe = std::span(state_->batches.calibrating).first(1);
    const Outputs expected = run_in_stages(*state_->model, outputs_, probe, true, running_);
    double work = 1;
    double size = 0;
    for (const Weight& weight : *weights_) {
      work += multiply_adds_of(weight);
      size += static_cast<double>(weight.seen.element_count());
    }
    StepProgress steps(options_->execution, "ranking layers",
                       static_cast<double>(weights_->size()));
    std::vector<double> harm;
    for (const Weight& weight : *weights_) {
      const double error = output_error(expected, results_of(std::array{&weight}, probe));
      harm.push_back(error * error /
                     (multiply_adds_of(weight) / work +
                      static_cast<double>(weight.seen.element_count()) / size));
      steps.advance(1);
    }
    return harm;
  }

  Choice finish(const std::vector<bool>& is_spared, CalibrationReport& report) const {
    Choice choice = choice_of(is_spared);
    double all = 0;
    for (const Node* const node : nodes_in_order(*state_->model->graph)) {
      all += subgraphs_of(*node).empty() ? count_multiply_adds(*node, *facts_) : 0;
    }
    for (const Weight* const weight : choice.quantized) {
      report.solved_share += multiply_adds_of(*weight) / std::max(all, 1.0);
    }
    return choice;
  }

  Calibration* state_;
  const CalibrationOptions* options_;
  const std::vector<Weight>* weights_;
  std::vector<Weight>* wider_;
  std::unique_ptr<Inference> facts_;  ///< At the sizes of a batch.
  RunnerOptions running_;
  std::vector<std::string> outputs_;
  Outputs expected_;
};

}  // namespace

Choice judge(Calibration& state, const std::vector<Weight>& weights, std::vector<Weight>& wider) {
  return Judge(state, weights, wider).run();
}

}  // namespace graftwork::quantization
