#pragma once

#include <string>
#include <vector>

#include "graftwork/formats/safetensors/checkpoint.h"
#include "internal/analysis/weights.h"
#include "weights/layout_table.h"

namespace graftwork::weights {

/// Which `include` patterns overrule a weight's obstacle.
enum class Overruling : uint8_t {
  Never,
  IfAimed,    ///< Those that match no ordinary matrix.
  IfMatched,  ///< Any: a matrix of unknown layout is then taken to be [out, in].
};

struct CheckpointWeight {
  TensorLabel label;
  Tensor tensor;
  Layout layout = Layout::Unknown;
  std::optional<Reduction> groups;
  uint64_t fan_in = 0;  ///< How many elements add up to one output; 0 if none do.
  Obstacle obstacle = Obstacle::None;
  std::string reason;
  Overruling overruling = Overruling::Never;

  /// Whether it is a layer's weight in a form that `prune` does not take.
  bool is_unsupported = false;
};

/// Every tensor of a dense checkpoint, by name.
std::vector<CheckpointWeight> classify_tensors(const Checkpoint& checkpoint);

}  // namespace graftwork::weights
