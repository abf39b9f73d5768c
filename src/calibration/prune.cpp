#include "graftwork/calibration/prune.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "calibration/error_budget.h"
#include "calibration/moments.h"
#include "calibration/solvers.h"
#include "graftwork/graph/copy.h"
#include "internal/base/parallel.h"
#include "internal/graph/dependence.h"
#include "internal/surgery/cost.h"
#include "internal/surgery/shapes.h"
#include "internal/tensor/spill.h"

namespace graftwork {
namespace {

using namespace calibration;

constexpr size_t kHeldOutPart = 5;

uint64_t count_samples(const std::vector<Batch>& batches) {
  uint64_t count = 0;
  for (const Batch& batch : batches) {
    count += batch.samples;
  }
  return count;
}

class Pruner {
 public:
  Pruner(Model& model, const CalibrationOptions& options) : model_(&model), options_(&options) {}

  CalibrationReport run() {
    split_samples();
    plan();
    calibrate();
    Budget budget = {std::vector(layers_.size(), false)};
    if (!held_out_.empty()) {
      budget =
          keep_within(options_->max_error.value_or(INFINITY), trial_, batches_.front(), held_out_);
      report_.output_error = budget.error;
    }
    finish_report(budget);
    return std::move(report_);
  }

 private:
  void split_samples() {
    std::vector<std::string>& warnings = report_.weights.warnings;
    batches_ = make_batches(*model_, options_->samples, options_->batch_size, warnings);
    if (!options_->held_out.empty()) {
      held_out_ = make_batches(*model_, options_->held_out, options_->batch_size, warnings);
    } else if (options_->max_error && batches_.size() == 1) {
      throw Error(ErrorCode::InvalidArgument,
                  "one batch leaves nothing to hold out; give more samples, or --held-out");
    } else if (options_->max_error) {
      const size_t kept = batches_.size() - std::max<size_t>(batches_.size() / kHeldOutPart, 1);
      held_out_.assign(batches_.begin() + static_cast<ptrdiff_t>(kept), batches_.end());
      batches_.resize(kept);
    }
    report_.samples = count_samples(batches_);
    report_.held_out_samples = count_samples(held_out_);
  }

  /// At the sizes of the first batch.
  std::unique_ptr<Inference> infer() const {
    std::vector<std::pair<Value*, ValueType>> declared;
    for (const auto& [name, tensor] : batches_.front().inputs) {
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

  void plan() {
    const std::unique_ptr<Inference> facts = infer();
    const std::vector<std::string> earlier = report_.weights.warnings;
    layers_ = find_layers(*model_, *facts, options_->selection, report_.weights);
    std::ranges::copy(earlier, std::back_inserter(report_.weights.warnings));
    if (options_->max_error) {
      leave_out_unmeasured(measurable_outputs(*model_, *facts));
    }
    stages_ = plan_stages(*model_, *facts, layers_);
    trial_ = {.model = model_,
              .layers = &layers_,
              .stages = &stages_,
              .outputs = measurable_outputs(*model_, *facts),
              .pruned = std::vector<Tensor>(layers_.size()),
              .runtime = options_->runtime,
              .execution = options_->execution};
    trial_.runtime.before_run = {};
    if (!held_out_.empty() && trial_.outputs.empty()) {
      throw Error(ErrorCode::Unsupported, "has no float output whose error could be measured");
    }
    count_work(*facts);
  }

  void leave_out_unmeasured(const std::vector<Value*>& outputs) {
    const std::unordered_set<const Node*> measured = nodes_behind(outputs);
    std::erase_if(layers_, [&](const Layer& layer) {
      if (!measured.contains(layer.node)) {
        report_.weights.skipped.push_back(
            {layer.entry.tensor, Obstacle::TooSensitive,
             "--max-error cannot judge it: no float output needs it"});
      }
      return !measured.contains(layer.node);
    });
  }

  void count_work(const Inference& facts) {
    std::vector<std::string>& warnings = report_.weights.warnings;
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
      double& amount = trial_.multiply_adds.emplace_back(count_multiply_adds(*layer.node, facts));
      for (const Node* const user : layer.later_users) {
        amount += count_multiply_adds(*user, facts);
      }
      if (!layer.later_users.empty()) {
        warnings.push_back(fmt::format("{} has {} uses; its pruning and its error go by the first",
                                       describe("tensor", layer.entry.tensor.name),
                                       layer.later_users.size() + 1));
      }
    }
  }

  void calibrate() {
    double total = 0;
    for (const double amount : trial_.multiply_adds) {
      total += amount;
    }
    Steps steps(options_->execution, "calibrating", total);
    RuntimeOptions runtime = trial_.runtime;
    runtime.before_run = [&] { steps.advance(0); };
    Activations activations(*model_, batches_);
    for (const Stage& stage : std::span(stages_).first(stages_.size() - 1)) {
      activations.advance(stage, runtime);
      Floats moments;
      const Layer* measured = nullptr;
      for (const size_t index : stage.layers) {
        Layer& layer = layers_[index];
        if (measured == nullptr || !share_moments(*measured, layer)) {
          moments = Floats();
          moments = second_moments(layer, activations.of(layer.input), runtime.before_run);
          measured = &layer;
        }
        layer.constant->tensor = trial_.pruned[index] = prune_layer(layer, moments);
        steps.advance(trial_.multiply_adds[index]);
      }
    }
  }

  /// The error is that of the weights as they are stored, after rounding.
  Tensor prune_layer(Layer& layer, Floats& all_moments) {
    const int64_t width = layer.input_width();
    const auto for_each_group = [&](Floats& weights, const auto& work) {
      const Block rows = as_block(weights, width);
      const int64_t height = rows.rows / layer.groups;
      for (int64_t group = 0; group < layer.groups; ++group) {
        work(rows.part(group * height, 0, height, width),
             as_block(all_moments, width).part(group * width, 0, width, width));
      }
    };
    const std::string subject = describe("tensor", layer.entry.tensor.name);
    Floats dense = layer.as_matrix(layer.dense);
    if (!std::ranges::all_of(dense, [](float value) { return std::isfinite(value); })) {
      throw Error(ErrorCode::InvalidInput, "holds NaN or infinity", {}, subject);
    }
    Floats sparse = dense;
    std::string remark;
    for_each_group(sparse, [&](const Block& weights, const Block& moments) {
      remark =
          std::max(remark, prune_matrix(options_->method, weights, moments, options_->execution));
    });
    if (!remark.empty()) {
      report_.weights.warnings.push_back(subject + " " + remark);
    }
    Tensor stored = store_.keep(layer.as_stored(std::move(sparse)));

    Floats change = layer.as_matrix(stored);
    std::ranges::transform(change, dense, change.begin(), std::minus<>());
    double energy = 0;
    double loss = 0;
    for_each_group(dense, [&](const Block& weights, const Block& moments) {
      energy += output_energy(weights, moments);
    });
    for_each_group(change, [&](const Block& weights, const Block& moments) {
      loss += output_energy(weights, moments);
    });
    layer.entry.error = energy > 0 ? std::sqrt(loss / energy) : 0;
    return stored;
  }

  void finish_report(const Budget& budget) {
    for (size_t index = 0; index < layers_.size(); ++index) {
      const PruneReport::Pruned& entry = layers_[index].entry;
      if (budget.is_dense[index]) {
        report_.weights.skipped.push_back(
            {entry.tensor, Obstacle::TooSensitive, "pruning it would pass --max-error"});
        continue;
      }
      report_.weights.pruned.push_back(entry);
      report_.sparse_share += trial_.multiply_adds[index] / std::max(all_multiply_adds_, 1.0);
    }
  }

  Model* model_;
  const CalibrationOptions* options_;
  std::vector<Batch> batches_;
  std::vector<Batch> held_out_;
  std::vector<Layer> layers_;
  std::vector<Stage> stages_;
  Trial trial_ = {};
  double all_multiply_adds_ = 0;
  TensorStore store_;
  CalibrationReport report_;
};

}  // namespace

CalibrationReport prune_calibrated(Model& model, const CalibrationOptions& options) {
  if (options.batch_size == 0 || !(options.max_error.value_or(0) >= 0)) {
    throw Error(ErrorCode::InvalidArgument,
                "the batch size must be over 0, and the error 0 or more");
  }
  load_runtime(options.runtime);
  use_blas_threads(thread_count(options.execution));
  try {
    Model result = copy_model(model);
    sort_nodes(result);
    CalibrationReport report = Pruner(result, options).run();
    model = std::move(result);
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
