#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graftwork/calibration/calibration.h"
#include "internal/calibration/batches.h"
#include "internal/calibration/layers.h"

// Calibration gathers each layer's statistics and hands them to a solver. What that does to the
// weights is its own affair.
namespace graftwork::calibration {

/// Changes `weights`, of [outputs, inputs], in place. `moments` is the sum of x x' over the layer's
/// inputs x. A grouped convolution takes one call for each group. Returns what it had to do
/// differently, if anything, as the rest of a sentence about the weight.
using Solver =
    std::function<std::string(const Layer& layer, const Block& weights, const Block& moments)>;

/// The layers to solve, in the order of the graph. It gets the copy of the model that is worked on.
using LayerSelector = std::function<std::vector<Layer>(const Model&, const Inference&)>;

struct Outcome {
  struct Solved {
    Layer layer;
    double error = 0;  ///< How far the layer's results move, relative to their norm.
  };

  std::vector<Solved> solved;
  std::vector<Layer> unmeasured;   ///< Unchanged, as no output would show their error.
  std::vector<Layer> over_budget;  ///< Unchanged, to keep within `max_error`.
  CalibrationReport report;
  std::vector<std::string> warnings;
};

/// Solves the layers in order, each on inputs that come through those solved before. Memory follows
/// one stage; activations and new weights are kept in the temporary folder. If it throws, the model
/// is as it was.
/// Held-out batches give the outputs' error, which is kept within `max_error`.
Outcome calibrate(Model& model, const Batches& batches, const CalibrationOptions& options,
                  const LayerSelector& select, const Solver& solve);

}  // namespace graftwork::calibration
