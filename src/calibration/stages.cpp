#include "calibration/stages.h"

#include <algorithm>
#include <utility>

#include "graftwork/graph/edit.h"
#include "graftwork/runtime/runner.h"
#include "internal/base/scratch.h"
#include "internal/base/system.h"
#include "internal/surgery/part.h"
#include "internal/tensor/spill.h"

namespace graftwork::calibration {
namespace {

constexpr uint64_t kStageBytes = uint64_t{96} << 20;
constexpr size_t kBatchesBetweenReleases = 8;
constexpr uint64_t kCopiesOfWeights = 3;  // While the runtime loads and packs them.

uint64_t weight_bytes_of(const Node& node) {
  uint64_t bytes = 0;
  for (const Value* const value : values_read_by(node)) {
    bytes += value->initializer() != nullptr ? value->initializer()->tensor.byte_size() : 0;
  }
  return bytes;
}

class Planner {
 public:
  Planner(const Model& model, const Inference& facts)
      : facts_(&facts), live_(values_from_inputs(*model.graph)) {
    for (const Node& node : model.graph->nodes()) {
      positions_.emplace(&node, positions_.size());
    }
    for (const Value* const input : model.graph->inputs()) {
      if (live_.contains(input)) {
        spans_[input] = {};
      }
    }
  }

  /// Constants and sequences are not kept, so each stage that reads one makes it again.
  void add_stage(const std::vector<Value*>& targets, Stage blank) {
    Stage& stage = stages_.emplace_back(std::move(blank));
    std::unordered_set<const void*> seen;
    for (std::vector<Value*> pending = targets; !pending.empty();) {
      Value* const value = pending.back();
      pending.pop_back();
      if (spans_.contains(value) && seen.insert(value).second) {
        stage.inputs.push_back(value);
        note_use(value, stages_.size() - 1);
      } else if (const Node* const node = value->producer();
                 !spans_.contains(value) && node != nullptr && seen.insert(node).second) {
        stage.nodes.push_back(node);
        std::ranges::copy(values_read_by(*node), std::back_inserter(pending));
      }
    }
    std::erase_if(stage.inputs,
                  [&](const Value* input) { return seen.contains(input->producer()); });
    std::ranges::sort(stage.nodes, {}, [&](const Node* node) { return positions_.at(node); });
    for (const Node* const node : stage.nodes) {
      for (const Value* const output : node->outputs()) {
        if (live_.contains(output) && facts_->fact(output).type.other.empty()) {
          spans_.try_emplace(output, Span{.maker = stages_.size() - 1});
        }
      }
    }
  }

  /// Keeps them after the latest stage.
  void keep(const std::vector<Value*>& values) {
    for (Value* const value : values) {
      note_use(value, stages_.size());
    }
  }

  bool is_live(const Value* value) const { return live_.contains(value); }

  std::vector<Stage> finish() && {
    for (const auto& [value, span] : spans_) {
      if (span.last_use && *span.last_use < stages_.size()) {
        stages_[*span.last_use].unneeded.push_back(value);
      }
    }
    return std::move(stages_);
  }

 private:
  struct Span {
    std::optional<size_t> maker;
    std::optional<size_t> last_use;
  };

  void note_use(Value* value, size_t stage) {
    Span& span = spans_.at(value);
    if (span.maker && !span.last_use) {
      stages_[*span.maker].outputs.push_back(value);
    }
    span.last_use = std::max(span.last_use.value_or(0), stage);
  }

  const Inference* facts_;
  std::unordered_set<const Value*> live_;
  std::unordered_map<const Node*, size_t> positions_;
  std::unordered_map<const Value*, Span> spans_;
  std::vector<Stage> stages_;
};

/// Each input of a layer once, by the most layers that lie on a path to it.
std::vector<Value*> inputs_by_depth(const Graph& graph, const std::vector<Layer>& layers) {
  std::unordered_map<const Node*, Value*> layer_inputs;
  for (const Layer& layer : layers) {
    for (const Layer::Use& use : layer.uses) {
      layer_inputs.emplace(use.node, use.input);
    }
  }
  std::unordered_map<const Value*, size_t> depths;
  std::unordered_set<const Value*> seen;
  std::vector<Value*> inputs;
  for (const Node& node : graph.nodes()) {
    size_t depth = 0;
    for (const Value* const value : values_read_by(node)) {
      depth = std::max(depth, depths[value]);
    }
    const auto found = layer_inputs.find(&node);
    if (found != layer_inputs.end() && seen.insert(found->second).second) {
      inputs.push_back(found->second);
    }
    for (const Value* const output : node.outputs()) {
      depths[output] = depth + (found != layer_inputs.end() ? 1 : 0);
    }
  }
  std::ranges::stable_sort(inputs, {}, [&](const Value* input) { return depths.at(input); });
  return inputs;
}

const Tensor& result_for(const Value* output, const Sample& results) {
  const Tensor* const result = find_tensor(results, output->name());
  if (result == nullptr) {
    throw Error(ErrorCode::Unsupported, "is of unknown type and turns out to be no tensor", {},
                describe("value", output->name()));
  }
  return *result;
}

}  // namespace

std::vector<Stage> plan_stages(const Model& model, const Inference& facts,
                               const std::vector<Layer>& layers) {
  std::unordered_map<const Value*, std::vector<size_t>> by_input;
  for (size_t index = 0; index < layers.size(); ++index) {
    for (const Layer::Use& use : layers[index].uses) {
      by_input[use.input].push_back(index);
    }
  }
  Planner planner(model, facts);
  std::unordered_set<size_t> placed;
  for (Value* const input : inputs_by_depth(*model.graph, layers)) {
    std::vector<size_t>& readers = by_input.at(input);
    std::erase_if(readers, [&](size_t index) { return !placed.insert(index).second; });
    planner.add_stage({input}, {.target = input, .layers = std::move(readers)});
    planner.keep({input});
  }
  planner.add_stage(measurable_outputs(model, facts), {});
  planner.keep(measurable_outputs(model, facts));
  return std::move(planner).finish();
}

std::vector<Stage> plan_long_stages(const Model& model, const Inference& facts,
                                    const std::vector<Value*>& watched) {
  const std::unordered_set<const Value*> is_watched(watched.begin(), watched.end());
  const std::unordered_set<const Node*> needed = nodes_behind(watched);
  Planner planner(model, facts);
  std::vector<Value*> own;
  std::ranges::copy_if(watched, std::back_inserter(own),
                       [](const Value* value) { return value->producer() == nullptr; });
  uint64_t bytes = 0;
  for (const Node& node : model.graph->nodes()) {
    if (!needed.contains(&node)) {
      continue;
    }
    bytes += kCopiesOfWeights * weight_bytes_of(node);
    for (Value* const output : node.outputs()) {
      if (is_watched.contains(output)) {
        own.push_back(output);
        bytes +=
            sizeof(float) * count_elements(facts.fact(output).type.fixed_shape().value_or(Shape()));
      }
    }
    if (bytes >= kStageBytes && planner.is_live(node.output(0))) {
      std::vector<Value*> targets = own;
      targets.push_back(node.output(0));
      planner.add_stage(targets, {.watched = std::exchange(own, {})});
      bytes = 0;
    }
  }
  planner.add_stage(own, {.watched = own});
  return std::move(planner).finish();
}

Activations::Activations(const Model& model, std::span<const Batch> batches, Perturbed perturbed)
    : model_(&model), batch_count_(batches.size()) {
  for (const Batch& batch : batches) {
    for (const auto& [name, input] : batch.inputs) {
      tensors_[model.graph->find_value(name)].push_back(
          perturbed == Perturbed::Run ? input : Activation{input.values});
    }
  }
}

void Activations::advance(const Stage& stage, const RunnerOptions& options, const Watcher& watch) {
  std::vector<Value*> wanted = stage.outputs;
  wanted.insert(wanted.end(), stage.watched.begin(), stage.watched.end());
  std::vector<TypedValue> ports_out;
  std::unordered_set<const Value*> seen(stage.inputs.begin(), stage.inputs.end());
  for (Value* const output : wanted) {
    if (seen.insert(output).second) {
      ports_out.push_back({output});
    }
  }
  // Sizes let the runtime fuse more, but a branch that is not taken may be invalid at them.
  const bool is_straight = std::ranges::all_of(
      stage.nodes, [](const Node* node) { return subgraphs_of(*node).empty(); });
  std::vector<TypedValue> ports_in;
  for (Value* const input : stage.inputs) {
    ports_in.push_back({input, type_of(*input, is_straight && watch)});
  }
  std::optional<Runner> runner;
  if (!ports_out.empty()) {
    runner.emplace(copy_part(*model_, stage.nodes, ports_in, ports_out), options);
  }
  std::vector<TensorStore> stores(stage.outputs.size());  // So that each frees its space by itself.
  for (size_t batch = 0; batch < batch_count_ && !wanted.empty(); ++batch) {
    const std::vector<Activation> results = run(stage, runner ? &*runner : nullptr, wanted, batch);
    for (size_t index = 0; index < stores.size(); ++index) {
      tensors_[wanted[index]].push_back(results[index].kept_in(stores[index]));
    }
    if (watch) {
      watch(batch, std::span(results).subspan(stores.size()));
    }
    if (batch % kBatchesBetweenReleases == 0) {
      os::release_free_pages();
    }
  }
  for (const Value* const value : stage.unneeded) {
    tensors_.erase(value);
  }
}

/// The sizes are those on which all batches agree.
ValueType Activations::type_of(const Value& input, bool with_sizes) const {
  const Tensor& first = of(&input).front().values;
  const auto has_rank = [&](const Tensor& each) {
    return each.shape().size() == first.shape().size();
  };
  if (!with_sizes || !std::ranges::all_of(of(&input), has_rank, &Activation::values)) {
    return {.dtype = first.dtype()};
  }
  std::vector<Dimension> dimensions(first.shape().size());
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    const auto agrees = [&](const Activation& each) {
      return each.values.shape()[axis] == first.shape()[axis] &&
             each.perturbed.value_or(each.values).shape() == each.values.shape();
    };
    if (std::ranges::all_of(of(&input), agrees)) {
      dimensions[axis].size = first.shape()[axis];
    }
  }
  return {.dtype = first.dtype(), .shape = dimensions};
}

std::vector<Activation> Activations::run(const Stage& stage, const Runner* runner,
                                         std::span<Value* const> wanted, size_t batch) const {
  Sample plain;
  Sample perturbed;
  double real_share = 1;
  for (const Value* const input : stage.inputs) {
    const Activation& given = of(input).at(batch);
    plain.push_back({input->name(), given.values});
    perturbed.push_back({input->name(), given.perturbed.value_or(given.values)});
    real_share = std::min(real_share, given.real_share);
  }
  const auto add_results = [&](Sample& sample) {
    if (runner != nullptr) {
      std::ranges::move(runner->run(sample).outputs, std::back_inserter(sample));
    }
  };
  add_results(plain);
  if (real_share != 1) {
    add_results(perturbed);
  }
  std::vector<Activation> results;
  for (const Value* const value : wanted) {
    results.push_back({result_for(value, plain),
                       real_share != 1 ? std::optional(result_for(value, perturbed)) : std::nullopt,
                       real_share});
  }
  return results;
}

}  // namespace graftwork::calibration
