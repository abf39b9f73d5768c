#include "graftwork/calibration/prune.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "calibration/error_budget.h"
#include "calibration/heads.h"
#include "calibration/moments.h"
#include "calibration/solvers.h"
#include "graftwork/graph/copy.h"
#include "internal/analysis/cost.h"
#include "internal/analysis/shapes.h"
#include "internal/base/parallel.h"
#include "internal/base/text.h"
#include "internal/graph/dependence.h"
#include "internal/tensor/spill.h"

namespace graftwork {
namespace {

using namespace calibration;

constexpr size_t kHeldOutPart = 5;

uint64_t total_of(const std::vector<Batch>& batches, uint64_t Batch::* field) {
  uint64_t count = 0;
  for (const Batch& batch : batches) {
    count += batch.*field;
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
    report_.samples = total_of(batches_, &Batch::samples);
    report_.held_out_samples = total_of(held_out_, &Batch::samples);
    report_.padding_share =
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

  void plan() {
    const std::unique_ptr<Inference> facts = infer();
    const std::vector<std::string> earlier = report_.weights.warnings;
    layers_ = find_layers(*model_, *facts, options_->selection, report_.weights);
    std::ranges::copy(earlier, std::back_inserter(report_.weights.warnings));
    spare_output_heads(*model_, options_->selection, layers_, report_.weights);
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
      const bool is_measured = std::ranges::any_of(
          layer.uses, [&](const Layer::Use& use) { return measured.contains(use.node); });
      if (!is_measured) {
        report_.weights.skipped.push_back(
            {layer.entry.tensor, Obstacle::TooSensitive,
             "the option `max_error` cannot judge it: no float output needs it"});
      }
      return !is_measured;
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
      double& amount = trial_.multiply_adds.emplace_back();
      for (const Layer::Use& use : layer.uses) {
        amount += count_multiply_adds(*use.node, facts);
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
    Activations activations(*model_, batches_, Activations::Twins::Run);
    for (std::span<const Stage> left = stages_; left.size() > 1; left = left.subspan(1)) {
      activations.advance(left.front(), runtime);
      Floats moments;
      const Layer* measured = nullptr;
      for (const size_t index : left.front().layers) {
        Layer& layer = layers_[index];
        if (measured == nullptr || !share_moments(*measured, layer)) {
          moments = Floats();
          moments = measure(layer, activations, left, runtime);
          measured = &layer;
        }
        layer.constant->tensor = trial_.pruned[index] = prune_layer(layer, moments);
        steps.advance(trial_.multiply_adds[index]);
      }
    }
    if (!with_padding_.empty()) {
      report_.weights.warnings.push_back(fmt::format(
          "the padding counts for {}, such as '{}', because it changes their real positions too",
          count_of(with_padding_.size(), "layer"), *with_padding_.begin()));
    }
  }

  /// The first of `stages` has run. For a shared weight, a copy of the activations goes on ahead
  /// to its last use, through layers that are not pruned yet.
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
            with_padding_.insert(layer.entry.tensor.name);
          }
          runtime.before_run();
        }
      }
    }
    return std::move(moments).finish();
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
            {entry.tensor, Obstacle::TooSensitive, "pruning it would pass the option `max_error`"});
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
  std::set<std::string> with_padding_;
  TensorStore store_;
  CalibrationReport report_;
};

}  // namespace

CalibrationReport prune_calibrated(Model& model, const CalibrationOptions& options) {
  if (options.batch_size == 0 || !(options.max_error.value_or(0) >= 0)) {
    throw Error(ErrorCode::InvalidArgument,
                "the batch size must be over 0, and the error 0 or more");
  }
  if (options.keeps_padding && !options.padding_masks.empty()) {
    throw Error(ErrorCode::InvalidArgument, "a padding mask is of no use if the padding is kept");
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
