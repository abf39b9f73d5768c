#include "calibration/stages.h"

#include <algorithm>

#include "graftwork/graph/edit.h"
#include "graftwork/runtime/runner.h"
#include "internal/surgery/part.h"
#include "internal/tensor/spill.h"

namespace graftwork::calibration {
namespace {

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
    for (Value* const target : targets) {
      note_use(target, stages_.size());
    }
  }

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

std::vector<Value*> measurable_outputs(const Model& model, const Inference& facts) {
  const std::unordered_set<const Value*> live = values_from_inputs(*model.graph);
  std::vector<Value*> outputs;
  std::ranges::copy_if(
      model.graph->outputs(), std::back_inserter(outputs), [&](const Value* output) {
        const DType inferred = facts.fact(output).type.dtype;
        return live.contains(output) &&
               kind_of(inferred != DType::Undefined ? inferred : declared_type(*output).dtype) ==
                   DTypeKind::Float;
      });
  return outputs;
}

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
  }
  planner.add_stage(measurable_outputs(model, facts), {});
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

void Activations::advance(const Stage& stage, const RuntimeOptions& runtime) {
  if (!stage.outputs.empty()) {
    run(stage, runtime);
  }
  for (const Value* const value : stage.unneeded) {
    tensors_.erase(value);
  }
}

void Activations::run(const Stage& stage, const RuntimeOptions& runtime) {
  std::vector<TypedValue> ports_in;
  for (Value* const input : stage.inputs) {
    ports_in.push_back({input, {.dtype = of(input).front().values.dtype()}});
  }
  std::vector<TypedValue> ports_out;
  for (Value* const output : stage.outputs) {
    ports_out.push_back({output});
  }
  const Runner runner(copy_part(*model_, stage.nodes, ports_in, ports_out), {.runtime = runtime});
  std::vector<TensorStore> stores(stage.outputs.size());  // So that each frees its space by itself.
  for (size_t batch = 0; batch < batch_count_; ++batch) {
    Sample inputs;
    Sample perturbed;
    double real_share = 1;
    for (const Value* const input : stage.inputs) {
      const Activation& given = of(input).at(batch);
      inputs.push_back({input->name(), given.values});
      perturbed.push_back({input->name(), given.perturbed.value_or(given.values)});
      real_share = std::min(real_share, given.real_share);
    }
    Sample results = runner.run(inputs).outputs;
    for (size_t index = 0; index < stores.size(); ++index) {
      const Value* const output = stage.outputs[index];
      tensors_[output].push_back({stores[index].keep(result_for(output, results)), {}, real_share});
    }
    if (real_share == 1) {
      continue;
    }
    results.clear();
    results = runner.run(perturbed).outputs;
    for (size_t index = 0; index < stores.size(); ++index) {
      const Value* const output = stage.outputs[index];
      tensors_[output].back().perturbed = stores[index].keep(result_for(output, results));
    }
  }
}

}  // namespace graftwork::calibration
