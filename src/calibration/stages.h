#pragma once

#include <map>

#include "graftwork/runtime/runner.h"
#include "internal/calibration/batches.h"
#include "internal/calibration/layers.h"
#include "internal/calibration/outputs.h"

// Runs a model a few nodes at a time over all batches, so that one stage's weights are in memory.
namespace graftwork::calibration {

struct Stage {
  std::vector<const Node*> nodes;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<const Value*> unneeded;  ///< By this stage's layers and all later stages.
  const Value* target = nullptr;       ///< The input of some layers, which this stage completes.
  std::vector<size_t> layers;          ///< Those that no earlier stage completes an input of.
  std::vector<Value*>
      watched;  ///< Shown batch by batch, and kept only if a later stage reads them.
};

/// A stage for each input of a layer, and a last one for the model's outputs. Inputs with equally
/// many layers before them are neighbours, as those of towers that share their weights are.
std::vector<Stage> plan_stages(const Model& model, const Inference& facts,
                               const std::vector<Layer>& layers);

/// As few stages as keep each one's weights and watched values small. Each of the values is
/// watched in one of them.
std::vector<Stage> plan_long_stages(const Model& model, const Inference& facts,
                                    const std::vector<Value*>& watched);

/// The tensors that pass from one stage to the next. A copy shares them, and goes on by itself.
class Activations {
 public:
  enum class Perturbed : uint8_t { Run, Skip };

  Activations(const Model& model, std::span<const Batch> batches, Perturbed perturbed);

  /// Gets a batch's number, and the stage's watched values in it.
  using Watcher = std::function<void(size_t, std::span<const Activation>)>;

  /// With the weights that the model has now.
  void advance(const Stage& stage, const RunnerOptions& options, const Watcher& watch = {});

  /// One for each batch.
  const std::vector<Activation>& of(const Value* value) const { return tensors_.at(value); }

 private:
  ValueType type_of(const Value& input, bool with_sizes) const;
  std::vector<Activation> run(const Stage& stage, const Runner* runner,
                              std::span<Value* const> wanted, size_t batch) const;

  const Model* model_;
  size_t batch_count_;
  std::map<const Value*, std::vector<Activation>> tensors_;
};

}  // namespace graftwork::calibration
