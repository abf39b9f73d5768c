#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graftwork/analysis/roles.h"
#include "graftwork/base/execution.h"

namespace graftwork {

struct SparsityOptions {
  Execution execution;
};

struct SparsityReport {
  struct Weight {
    TensorLabel tensor;
    std::optional<size_t> axis;
    std::optional<double> zero_share;    ///< Nothing if it is stripped, or its type has no zero.
    bool is_two_four = false;            ///< For a stripped weight, whether it is marked so.
    Obstacle obstacle = Obstacle::None;  ///< Why `prune` would not make it 2:4, if it is not yet.
    std::string reason;

    /// Why TensorRT is unlikely to run its layer faster with sparse kernels; empty if it is likely.
    std::string hindrance;
  };

  std::vector<Weight> weights;
};

/// Streams through every weight.
SparsityReport measure_sparsity(const Model& model, const SparsityOptions& options = {});

}  // namespace graftwork
