#include "internal/calibration/outputs.h"

#include <algorithm>

#include "calibration/stages.h"

namespace graftwork::calibration {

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

Outputs run_in_stages(const Model& model, const std::vector<std::string>& outputs,
                      std::span<const Batch> batches, bool marks_padding,
                      const RunnerOptions& options) {
  std::vector<Value*> values;
  for (const std::string& name : outputs) {
    values.push_back(model.graph->find_value(name));
  }
  Outputs results(outputs.size());
  TensorStore store;
  Activations activations(
      model, batches, marks_padding ? Activations::Perturbed::Run : Activations::Perturbed::Skip);
  Inference types(model);
  types.run();
  for (const Stage& stage : plan_long_stages(model, types, values)) {
    activations.advance(stage, options, [&](size_t /*batch*/, std::span<const Activation> seen) {
      for (size_t index = 0; index < seen.size(); ++index) {
        results[std::ranges::find(values, stage.watched[index]) - values.begin()].push_back(
            seen[index].kept_in(store));
      }
    });
  }
  return results;
}

}  // namespace graftwork::calibration
