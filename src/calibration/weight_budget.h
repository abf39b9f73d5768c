#pragma once

#include "calibration/stages.h"
#include "internal/calibration/error_budget.h"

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

/// `keep_within` on `held_out`, with the layers ranked on `probe` by the squared error that each
/// causes alone for one of its multiply-adds. It leaves the model with the weights that it chose.
Budget choose_weights(double limit, const Solution& solution, const Batch& probe,
                      std::span<const Batch> held_out);

}  // namespace graftwork::calibration
