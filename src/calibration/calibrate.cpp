#include "internal/calibration/calibrate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "calibration/moments.h"
#include "calibration/weight_budget.h"
#include "graftwork/graph/copy.h"
#include "internal/analysis/cost.h"
#include "internal/base/parallel.h"
#include "internal/base/text.h"
#include "internal/calibration/step_progress.h"
#include "internal/graph/dependence.h"
#include "internal/tensor/spill.h"

namespace graftwork::calibration {
namespace {

class Calibrator {
 public:
  Calibrator(Model& model, const Batches& batches, const CalibrationOptions& options)
      : model_(&model),
        options_(&options),
        batches_(batches.calibrating),
        held_out_(batches.held_out),
        outcome_{.report = batches.report()} {}

  Outcome run(const LayerSelector& select, const Solver& solve) {
    plan(select);
    solve_layers(solve);
    Budget budget = {std::vector(layers_.size(), false)};
    if (!held_out_.empty()) {
      budget = choose_weights(options_->max_error.value_or(INFINITY), solution_, batches_.front(),
                              held_out_);
      outcome_.report.output_error = budget.error;
    }
    sort_layers(budget);
    return std::move(outcome_);
  }

 private:
  void plan(const LayerSelector& select) {
    const std::unique_ptr<Inference> facts = infer_at(batches_.front(), *model_);
    layers_ = select(*model_, *facts);
    if (options_->max_error) {
      leave_out_unmeasured(measurable_outputs(*model_, *facts));
    }
    stages_ = plan_stages(*model_, *facts, layers_);
    solution_ = {.model = model_,
                 .layers = &layers_,
                 .stages = &stages_,
                 .outputs = measurable_outputs(*model_, *facts),
                 .solved = std::vector<Tensor>(layers_.size()),
                 .runtime = options_->runtime,
                 .execution = options_->execution};
    solution_.runtime.before_run = {};
    if (!held_out_.empty() && solution_.outputs.empty()) {
      throw Error(ErrorCode::Unsupported, "has no float output whose error could be measured");
    }
    count_work(*facts);
  }

  void leave_out_unmeasured(const std::vector<Value*>& outputs) {
    const std::unordered_set<const Node*> measured = nodes_behind(outputs);
    std::erase_if(layers_, [&](const Layer& layer) {
      const bool is_measured = std::ranges::any_of(
          layer.uses, [&](const Layer::Use& use) { return measured.contains(use.node); });
      if (!is_measured) {
        outcome_.unmeasured.push_back(layer);
      }
      return !is_measured;
    });
  }

  void count_work(const Inference& facts) {
    std::vector<std::string>& warnings = outcome_.warnings;
    bool is_rough = false;
    for (const Node& node : model_->graph->nodes()) {
      const double amount = count_multiply_adds(node, facts);
      all_multiply_adds_ += amount;
      is_rough = is_rough || (amount > 0 && !facts.fact(node.output(0)).type.fixed_shape());
    }
    if (is_rough) {
      warnings.emplace_back(
          "some layers' sizes could not be inferred and count as 1 in the share of multiply-adds");
    }
    for (const Layer& layer : layers_) {
      double& amount = solution_.multiply_adds.emplace_back();
      for (const Layer::Use& use : layer.uses) {
        amount += count_multiply_adds(*use.node, facts);
      }
    }
  }

  void solve_layers(const Solver& solve) {
    double total = 0;
    for (const double amount : solution_.multiply_adds) {
      total += amount;
    }
    StepProgress steps(options_->execution, "calibrating", total);
    errors_.resize(layers_.size());
    RuntimeOptions runtime = solution_.runtime;
    runtime.before_run = [&] { steps.advance(0); };
    Activations activations(*model_, batches_, Activations::Perturbed::Run);
    for (std::span<const Stage> left = stages_; left.size() > 1; left = left.subspan(1)) {
      activations.advance(left.front(), {.runtime = runtime});
      Floats moments;
      const Layer* measured = nullptr;
      for (const size_t index : left.front().layers) {
        const Layer& layer = layers_[index];
        if (measured == nullptr || !share_moments(*measured, layer)) {
          moments = Floats();
          moments = measure(layer, activations, left, runtime);
          measured = &layer;
        }
        layer.constant->tensor = solution_.solved[index] = solve_layer(layer, moments, solve);
        errors_[index] = layer_error(layer, solution_.solved[index], moments);
        steps.advance(solution_.multiply_adds[index]);
      }
    }
    if (!with_padding_.empty()) {
      outcome_.warnings.push_back(fmt::format(
          "the padding counts for {}, such as '{}', because it changes their real positions too",
          count_of(with_padding_.size(), "layer"), *with_padding_.begin()));
    }
  }

  /// The first of `stages` has run. For a shared weight, a copy of the activations goes on ahead
  /// to its last use, through layers that are not solved yet.
  Floats measure(const Layer& layer, Activations ahead, std::span<const Stage> stages,
                 const RuntimeOptions& runtime) {
    Moments moments(layer);
    std::multimap<const Value*, const Layer::Use*> pending;
    for (const Layer::Use& use : layer.uses) {
      pending.emplace(use.input, &use);
    }
    for (size_t index = 0; !pending.empty(); ++index) {
      if (index != 0) {
        ahead.advance(stages[index], {.runtime = runtime});
      }
      while (const auto use = pending.extract(stages[index].target)) {
        for (const Activation& batch : ahead.of(use.key())) {
          if (!moments.add(*use.mapped(), batch)) {
            with_padding_.insert(layer.label.name);
          }
          runtime.before_run();
        }
      }
    }
    return std::move(moments).finish();
  }

  Tensor solve_layer(const Layer& layer, Floats& moments, const Solver& solve) {
    const std::string subject = describe("tensor", layer.label.name);
    Floats matrix = layer.as_matrix(layer.original);
    if (!std::ranges::all_of(matrix, [](float value) { return std::isfinite(value); })) {
      throw Error(ErrorCode::InvalidInput, "holds NaN or infinity", {}, subject);
    }
    std::string remark;
    for_each_group(layer, matrix, moments, [&](const Block& weights, const Block& own_moments) {
      remark = std::max(remark, solve(layer, weights, own_moments));
    });
    if (!remark.empty()) {
      outcome_.warnings.push_back(subject + " " + remark);
    }
    return store_.keep(layer.as_stored(std::move(matrix)));
  }

  void sort_layers(const Budget& budget) {
    for (size_t index = 0; index < layers_.size(); ++index) {
      if (budget.is_spared[index]) {
        outcome_.over_budget.push_back(layers_[index]);
        continue;
      }
      outcome_.solved.push_back({layers_[index], errors_[index]});
      outcome_.report.solved_share +=
          solution_.multiply_adds[index] / std::max(all_multiply_adds_, 1.0);
    }
  }

  Model* model_;
  const CalibrationOptions* options_;
  std::span<const Batch> batches_;
  std::span<const Batch> held_out_;
  std::vector<Layer> layers_;
  std::vector<Stage> stages_;
  Solution solution_ = {};
  std::vector<double> errors_;
  double all_multiply_adds_ = 0;
  std::set<std::string> with_padding_;
  TensorStore store_;
  Outcome outcome_;
};

}  // namespace

Outcome calibrate(Model& model, const Batches& batches, const CalibrationOptions& options,
                  const LayerSelector& select, const Solver& solve) {
  load_runtime(options.runtime);
  const BlasThreads threads(thread_count(options.execution));
  try {
    Model result = copy_model(model);
    sort_nodes(result);
    Outcome outcome = Calibrator(result, batches, options).run(select, solve);
    model = std::move(result);
    return outcome;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork::calibration
