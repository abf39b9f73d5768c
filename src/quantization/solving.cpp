#include <algorithm>
#include <unordered_set>

#include "internal/analysis/shapes.h"
#include "internal/calibration/pruning.h"
#include "internal/calibration/rounding.h"
#include "internal/formats/onnx/schema.h"
#include "quantization/calibrating.h"

namespace graftwork::quantization {

using namespace calibration;

namespace {

MatrixLayout layout_of(const Weight& weight) {
  const Shape& shape = weight.seen.shape();
  if (weight.kind == Kind::Convolution) {
    return {{shape[0], shape[1], weight.width() / shape[1]}, {0, 2, 1}, shape[0], weight.width()};
  }
  return {shape, weight.has_inputs_first ? Shape{1, 0} : Shape{0, 1}, weight.outputs(),
          weight.width()};
}

/// Calibrates a copy of the model, in which each weight is an initializer as its nodes see it.
class WeightSolver {
 public:
  WeightSolver(Calibration& state, std::span<Weight> weights)
      : state_(&state), twin_(*state.model), execution_(&state.options->calibration.execution) {
    if (const std::optional<PruneOptions>& selection = state.options->pruning) {
      for (const Layer& layer : layers_to_prune(*state.model, *state.facts, *selection,
                                                state.report->pruning.emplace())) {
        for (const Layer::Use& use : layer.uses) {
          pruned_.emplace(use.node, PruneReport::Pruned{layer.label, layer.axis});
        }
      }
    }
    separate_initializers_from_inputs(twin_.model);
    NameSupply names(twin_.model);
    const std::unordered_set<const Value*> live = values_from_inputs(*state.model->graph);
    const auto is_solvable = [&](const Weight::Use& use) {
      return &use.node->graph() == state.model->graph.get() && live.contains(use.input);
    };
    for (Weight& weight : weights) {
      const bool takes_method =
          weight.kind == Kind::Product || (weight.kind == Kind::Convolution && !is_awq());
      if (takes_method && std::ranges::all_of(weight.uses, is_solvable)) {
        Value& own = twin_.model.graph->add_initializer(names.fresh(weight.name), {weight.seen});
        for (const Weight::Use& use : weight.uses) {
          twin_.nodes.at(use.node)->set_input(1, &own);
        }
        jobs_.push_back({&weight, own.name()});
      } else if (takes_method) {
        ++unsolved_;
      }
    }
    for (const std::vector<Weight*>& group : group_by_input(weights)) {
      sharing_[group.front()->uses.front().input] = group;
    }
  }

  void run() {
    Outcome outcome = calibrate(
        twin_.model, {state_->batches.calibrating}, state_->options->calibration,
        std::bind_front(&WeightSolver::select, this), std::bind_front(&WeightSolver::solve, this));
    std::ranges::move(outcome.warnings, std::back_inserter(state_->report->warnings));
    std::unordered_set<std::string> reported;
    for (const auto& [layer, error] : outcome.solved) {
      PruneReport::Pruned entry = {layer.label, layer.axis};
      if (const auto job = by_constant_.find(layer.constant); job == by_constant_.end()) {
        set_constant(layer.label.name, layer.constant->tensor);
      } else {
        Weight& weight = *job->second->weight;
        weight.solved = layer.constant->tensor;
        weight.error = error;
        if (!prunes(weight)) {
          continue;
        }
        entry = pruned_.at(weight.uses.front().node);
      }
      entry.error = error;
      if (state_->report->pruning && reported.insert(entry.tensor.name).second) {
        state_->report->pruning->pruned.push_back(entry);
      }
    }
    if (unsolved_ != 0) {
      state_->report->warnings.push_back(std::to_string(unsolved_) +
                                         " of the weights are used in subgraphs or with constants, "
                                         "and were rounded to the nearest");
    }
  }

 private:
  struct Job {
    Weight* weight;
    std::string name;  ///< Of its initializer in the copy.
    quant::Scales scales;
  };

  bool is_awq() const { return state_->recipe->rounding == Rounding::Awq; }
  bool prunes(const Weight& weight) const { return pruned_.contains(weight.uses.front().node); }

  void set_constant(const std::string& name, const Tensor& tensor) const {
    for (const ConstantSite& site : all_constants(*state_->model)) {
      if (site.name == name && site.constant->tensor.shape() == tensor.shape()) {
        site.constant->tensor = tensor;
        return;
      }
    }
  }

  std::vector<Layer> select(const Model& model, const Inference& facts) {
    std::vector<Layer> layers;
    if (const std::optional<PruneOptions>& selection = state_->options->pruning) {
      PruneReport known;
      layers = layers_to_prune(model, facts, *selection, known);
    }
    for (Job& job : jobs_) {
      const Weight& weight = *job.weight;
      Layer layer = {.label = {weight.name},
                     .constant = model.graph->find_value(job.name)->initializer(),
                     .original = weight.seen,
                     .groups = weight.uses.front().node->attribute_or<int64_t>("group", 1),
                     .kernel = {weight.seen.shape().begin() + 2, weight.seen.shape().end()},
                     .layout = layout_of(weight)};
      for (const Weight::Use& use : weight.uses) {
        const Node* const node = model.graph->find_value(use.node->output(0)->name())->producer();
        layer.uses.push_back(
            {node, node->input(0), weight.kind != Kind::Product || sums_last_axis(*node, 0)});
      }
      std::erase_if(layers, [&](const Layer& other) { return other.constant == layer.constant; });
      by_constant_[layer.constant] = &job;
      layers.push_back(std::move(layer));
    }
    return layers;
  }

  std::string solve(const Layer& layer, const Block& weights, const Block& moments) {
    const auto found = by_constant_.find(layer.constant);
    if (found == by_constant_.end()) {
      return pruning_solver(PruneMethod::SparseGpt, *execution_)(layer, weights, moments);
    }
    Job& job = *found->second;
    Weight& weight = *job.weight;
    if (is_awq() && weight.takes_factors()) {
      search_factors(weight.uses.front().input, moments);
    }
    if (weight.factors.empty()) {
      return round(job, weights, moments);
    }
    Floats inverses = weight.factors;
    std::ranges::for_each(inverses, [](float& factor) { factor = 1 / factor; });
    Floats divided(moments.data, moments.row(moments.rows));
    const Block own = as_block(divided, moments.columns);
    multiply_columns(own, inverses);
    for (int64_t row = 0; row < own.rows; ++row) {
      kernels::multiply_floats({own.row(row), inverses.size()}, {&inverses[row], 1});
    }
    multiply_columns(weights, weight.factors);
    std::string remark = round(job, weights, own);
    multiply_columns(weights, inverses);
    return remark;
  }

  /// Once for all the weights that read the input.
  void search_factors(const Value* input, const Block& moments) {
    const std::vector<Weight*> group = std::exchange(sharing_.at(input), {});
    std::vector<Floats> matrices;
    std::vector<GridWeights> layers;
    for (const Weight* const weight : group) {
      matrices.push_back(floats_of(weight->as_matrix(weight->seen)));
      layers.push_back({&weight->precision.grid, as_block(matrices.back(), weight->width())});
    }
    const Floats& magnitudes = state_->observations.of(input, Channels::LastAxis)->mean_magnitudes;
    if (!group.empty() && !magnitudes.empty()) {
      const Floats factors = search_awq_factors(layers, magnitudes, moments, *execution_);
      std::ranges::for_each(group, [&](Weight* weight) { weight->factors = factors; });
    }
  }

  std::string round(Job& job, const Block& weights, const Block& moments) {
    Weight& weight = *job.weight;
    const quant::Grid& grid = weight.precision.grid;
    const int64_t groups = grid.groups_in(weights.columns);
    quant::Scales scales = search_scales(grid, weights, moments, *execution_);
    make_room_for_bias(*state_, weight, std::ssize(job.scales.steps) / groups, scales.steps);
    std::string remark;
    if (is_awq()) {
      quant::round_rows(grid, scales, weights.columns, {weights.data, weights.row(weights.rows)});
    } else {
      remark = round_by_gptq(grid, scales, weights, moments, prunes(weight), *execution_);
    }
    std::ranges::copy(scales.steps, std::back_inserter(job.scales.steps));
    std::ranges::copy(scales.zeros, std::back_inserter(job.scales.zeros));
    if (const Shape shape = {weight.outputs(), groups};
        job.scales.steps.size() == count_elements(shape)) {
      quant::Scales all = std::exchange(job.scales, {});
      weight.steps = state_->store.keep(tensor_of(std::move(all.steps), shape));
      if (grid.has_zeros()) {
        weight.zeros = state_->store.keep(tensor_of(std::move(all.zeros), shape));
      }
    }
    return remark;
  }

  Calibration* state_;
  Twin twin_;
  const Execution* execution_;
  std::vector<Job> jobs_;
  std::unordered_map<const Constant*, Job*> by_constant_;
  std::unordered_map<const Node*, PruneReport::Pruned> pruned_;
  std::unordered_map<const Value*, std::vector<Weight*>> sharing_;  ///< Until their search.
  size_t unsolved_ = 0;
};

}  // namespace

void solve_weights(Calibration& state, std::span<Weight> weights) {
  WeightSolver(state, weights).run();
  for (Weight& table : weights) {
    for (const Weight& head : table.kind == Kind::Table ? weights : std::span<Weight>()) {
      if (head.solved && head.lends_codes_to(table)) {
        table.solved = head.as_matrix(*head.solved);
        table.steps = head.steps;
      }
    }
  }
  if (state.options->pruning) {  // Those that were only pruned have changed in the model.
    const std::unique_ptr<Inference> facts = infer_shapes(*state.model);
    for (Weight& weight : weights) {
      weight.seen = facts->fact(weight.uses.front().node->input(weight.slot()))
                        .constant.value_or(weight.seen);
    }
  }
}

}  // namespace graftwork::quantization
