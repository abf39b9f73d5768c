#include "calibration/calibrate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "calibration/error_budget.h"
#include "calibration/moments.h"
#include "calibration/step_progress.h"
#include "graftwork/graph/copy.h"
#include "internal/analysis/cost.h"
#include "internal/analysis/shapes.h"
#include "internal/base/parallel.h"
#include "internal/base/text.h"
#include "internal/graph/dependence.h"
#include "internal/tensor/spill.h"

namespace graftwork::calibration {
namespace {

constexpr size_t kHeldOutPart = 5;

uint64_t total_of(const std::vector<Batch>& batches, uint64_t Batch::* field) {
  uint64_t count = 0;
  for (const Batch& batch : batches) {
    count += batch.*field;
  }
  return count;
}

class Calibrator {
 public:
  Calibrator(Model& model, const CalibrationOptions& options)
      : model_(&model), options_(&options) {}

  Outcome run(const LayerSelector& select, const Solver& solve) {
    split_samples();
    plan(select);
    solve_layers(solve);
    Budget budget = {std::vector(layers_.size(), false)};
    if (!held_out_.empty()) {
      budget = keep_within(options_->max_error.value_or(INFINITY), solution_, batches_.front(),
                           held_out_);
      outcome_.report.output_error = budget.error;
    }
    sort_layers(budget);
    return std::move(outcome_);
  }

 private:
  void split_samples() {
    std::vector<std::string>& warnings = outcome_.warnings;
    batches_ = make_batches(*model_, options_->samples, *options_, warnings);
    if (!options_->held_out.empty()) {
      held_out_ = make_batches(*model_, options_->held_out, *options_, warnings);
    } else if (options_->max_error && batches_.size() == 1) {
      throw Error(
          ErrorCode::InvalidArgument,
          "one batch leaves nothing to hold out; give more samples, or the option `held_out`");
    } else if (options_->max_error) {
      const size_t kept = batches_.size() - std::max<size_t>(batches_.size() / kHeldOutPart, 1);
      held_out_.assign(batches_.begin() + static_cast<ptrdiff_t>(kept), batches_.end());
      batches_.resize(kept);
    }
    outcome_.report.samples = total_of(batches_, &Batch::samples);
    outcome_.report.held_out_samples = total_of(held_out_, &Batch::samples);
    outcome_.report.padding_share =
        static_cast<double>(total_of(batches_, &Batch::padded_positions)) /
        static_cast<double>(std::max<uint64_t>(total_of(batches_, &Batch::masked_positions), 1));
  }

  /// At the sizes of the first batch.
  std::unique_ptr<Inference> infer() const {
    std::vector<std::pair<Value*, ValueType>> declared;
    for (const auto& [name, given] : batches_.front().inputs) {
      const Tensor& tensor = given.values;
      Value* const input = model_->graph->find_value(name);
      declared.emplace_back(
          input, std::exchange(input->type, ValueType::tensor(tensor.dtype(), tensor.shape())));
    }
    std::unique_ptr<Inference> facts = infer_shapes(*model_);
    for (auto& [input, type] : declared) {
      input->type = std::move(type);
    }
    return facts;
  }

  void plan(const LayerSelector& select) {
    const std::unique_ptr<Inference> facts = infer();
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
      activations.advance(left.front(), runtime);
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
        ahead.advance(stages[index], runtime);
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
      remark = std::max(remark, solve(weights, own_moments));
    });
    if (!remark.empty()) {
      outcome_.warnings.push_back(subject + " " + remark);
    }
    return store_.keep(layer.as_stored(std::move(matrix)));
  }

  void sort_layers(const Budget& budget) {
    for (size_t index = 0; index < layers_.size(); ++index) {
      if (budget.is_original[index]) {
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
  std::vector<Batch> batches_;
  std::vector<Batch> held_out_;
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

Outcome calibrate(Model& model, const CalibrationOptions& options, const LayerSelector& select,
                  const Solver& solve) {
  if (options.batch_size == 0 || !(options.max_error.value_or(0) >= 0)) {
    throw Error(ErrorCode::InvalidArgument,
                "the batch size must be over 0, and the error 0 or more");
  }
  if (options.keeps_padding && !options.padding_masks.empty()) {
    throw Error(ErrorCode::InvalidArgument, "a padding mask is of no use if the padding is kept");
  }
  load_runtime(options.runtime);
  const BlasThreads threads(thread_count(options.execution));
  try {
    Model result = copy_model(model);
    sort_nodes(result);
    Outcome outcome = Calibrator(result, options).run(select, solve);
    model = std::move(result);
    return outcome;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork::calibration
