#pragma once

#include "graftwork/calibration/calibration.h"
#include "graftwork/weights/prune.h"

// Pruning to 2:4 by what each layer sees of sample inputs.
namespace graftwork {

enum class PruneMethod : uint8_t {
  Magnitude,
  Wanda,      ///< By magnitude times the norm of the input channel.
  SparseGpt,  ///< The weights that stay make up for those that go.
};

struct CalibratedPruneReport {
  PruneReport weights;  ///< With each pruned layer's error.
  CalibrationReport calibration;
};

/// Prunes the layers in order, each on inputs that come through those pruned before. It runs one
/// part of the model at a time, and keeps activations and new weights in the temporary folder.
/// The output head stays dense, unless a pattern in `include` matches nothing else.
/// If it throws, the model is as it was.
CalibratedPruneReport prune_calibrated(Model& model, const PruneOptions& selection,
                                       PruneMethod method, const CalibrationOptions& options);

}  // namespace graftwork
