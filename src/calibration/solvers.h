#pragma once

#include "calibration/matrix.h"
#include "graftwork/calibration/prune.h"

// Each works on weights of [outputs, inputs], and on the sum of x x' over the layer's inputs x.
namespace graftwork::calibration {

/// Returns what it had to do differently, if anything.
std::string prune_matrix(PruneMethod method, const Block& weights, const Block& moments,
                         const Execution& execution);

/// The sum of squares of what the weights give for those inputs.
double output_energy(const Block& weights, const Block& moments);

}  // namespace graftwork::calibration
