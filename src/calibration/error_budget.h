#pragma once

#include "calibration/stages.h"

namespace graftwork::calibration {

/// A model whose layers each have their original weights and solved ones to choose from.
struct Solution {
  const Model* model;
  const std::vector<Layer>* layers;
  const std::vector<Stage>* stages;
  std::vector<Value*> outputs;
  std::vector<Tensor> solved;
  std::vector<double> multiply_adds;
  RuntimeOptions runtime;
  Execution execution;
};

struct Budget {
  std::vector<bool> is_original;
  double error = 0;
};

/// Ranks the layers on `probe`, by the squared error that each causes alone for one of its
/// multiply-adds. Then finds by bisection how many of the worst must keep their original weights
/// for the error on `held_out` to be within `limit`, tries a few of those again, and leaves the
/// model so.
Budget keep_within(double limit, const Solution& solution, const Batch& probe,
                   std::span<const Batch> held_out);

}  // namespace graftwork::calibration
