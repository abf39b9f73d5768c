#pragma once

#include <string>
#include <vector>

#include "graftwork/formats/safetensors/checkpoint.h"
#include "internal/weights/analysis.h"

namespace graftwork::weights {

struct CheckpointWeight {
  TensorLabel label;
  Tensor tensor;
  std::optional<Reduction> groups;
  Obstacle obstacle = Obstacle::None;
  std::string reason;

  /// Whether the obstacle is only a guess from its name, which the user may overrule.
  bool is_spared = false;
};

/// Every tensor of a dense checkpoint, by name.
std::vector<CheckpointWeight> classify_tensors(const Checkpoint& checkpoint);

}  // namespace graftwork::weights
