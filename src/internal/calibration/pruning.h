#pragma once

#include "graftwork/calibration/prune.h"
#include "internal/calibration/calibrate.h"

namespace graftwork::calibration {

/// A layer for each weight that `prune` would take, except the heads. `report` gets all others.
std::vector<Layer> layers_to_prune(const Model& model, const Inference& facts,
                                   const PruneOptions& selection, PruneReport& report);

/// A solver that makes each row 2:4.
Solver pruning_solver(PruneMethod method, const Execution& execution);

}  // namespace graftwork::calibration
