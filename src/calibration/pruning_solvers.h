#pragma once

#include "calibration/calibrate.h"
#include "graftwork/calibration/prune.h"

namespace graftwork::calibration {

/// A solver that makes each row 2:4.
Solver pruning_solver(PruneMethod method, const Execution& execution);

}  // namespace graftwork::calibration
