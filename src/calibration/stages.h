#pragma once

#include <map>

#include "calibration/batches.h"
#include "calibration/layers.h"
#include "internal/runtime/session.h"

// Runs a model a few nodes at a time over all batches, so that one stage's weights are in memory.
namespace graftwork::calibration {

struct Stage {
  std::vector<const Node*> nodes;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<const Value*> unneeded;  ///< By this stage's layers and all later stages.
  const Value* target = nullptr;       ///< The input of some layers, which this stage completes.
  std::vector<size_t> layers;          ///< Those that no earlier stage completes an input of.
};

/// A stage for each input of a layer, and a last one for the model's outputs. Inputs with equally
/// many layers before them are neighbours, as those of towers that share their weights are.
std::vector<Stage> plan_stages(const Model& model, const Inference& facts,
                               const std::vector<Layer>& layers);

/// The tensors that pass from one stage to the next. A copy shares them, and goes on by itself.
class Activations {
 public:
  enum class Perturbed : uint8_t { Run, Skip };

  Activations(const Model& model, std::span<const Batch> batches, Perturbed perturbed);

  /// With the weights that the model has now.
  void advance(const Stage& stage, const RuntimeOptions& runtime);

  /// One for each batch.
  const std::vector<Activation>& of(const Value* value) const { return tensors_.at(value); }

 private:
  void run(const Stage& stage, const RuntimeOptions& runtime);

  const Model* model_;
  size_t batch_count_;
  std::map<const Value*, std::vector<Activation>> tensors_;
};

/// The outputs that depend on the inputs and are float tensors.
std::vector<Value*> measurable_outputs(const Model& model, const Inference& facts);

}  // namespace graftwork::calibration
