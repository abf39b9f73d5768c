#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graftwork/analysis/roles.h"

namespace graftwork {

struct PruneOptions {
  /// Patterns for the names of weights, as `NamePattern` reads them. No `include` means all.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
};

struct PruneReport {
  struct Pruned {
    TensorLabel tensor;
    std::optional<size_t> axis;

    /// With calibration: how far the layer's results move, relative to their norm.
    std::optional<double> error;
  };

  struct Skipped {
    TensorLabel tensor;
    Obstacle obstacle = Obstacle::None;  ///< `None` if the patterns left it out.
    std::string reason;
  };

  std::vector<Pruned> pruned;
  std::vector<Skipped> skipped;  ///< Matrices, tables and plugin inputs; not biases and the like.
  std::vector<std::string> warnings;
};

/// Makes each eligible weight 2:4 along its reduction axis, by magnitude. It reads no weight: the
/// work is done when the model is saved. Throws on a stripped model.
PruneReport prune(Model& model, const PruneOptions& options = {});

}  // namespace graftwork
