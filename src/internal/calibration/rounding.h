#pragma once

#include <string>

#include "graftwork/base/execution.h"
#include "internal/calibration/matrix.h"
#include "internal/quant/grid.h"

// Rounding weights of [outputs, inputs] by the second moments of their inputs. All blocks are
// dense.
namespace graftwork::calibration {

/// For each group, the scale with the least error in the layer's results, among ranges that are
/// shrunk by up to a half. Rows that are one group keep their whole range.
quant::Scales search_scales(const quant::Grid& grid, const Block& weights, const Block& moments,
                            const Execution& execution);

/// GPTQ, with the scales fixed beforehand and the busiest inputs first. Zeros stay zeros. With
/// `prunes`, the same sweep makes each row 2:4 as SparseGPT does. Returns what a `Solver` does.
std::string round_by_gptq(const quant::Grid& grid, const quant::Scales& scales,
                          const Block& weights, const Block& moments, bool prunes,
                          const Execution& execution);

struct GridWeights {
  const quant::Grid* grid;
  Block weights;
};

/// AWQ: the factors for the columns of all the layers that read one input. Each is a power of that
/// channel's mean magnitude, and the power is the one with the least error in the results. None
/// if that is 0.
Floats search_awq_factors(std::span<const GridWeights> layers, const Floats& mean_magnitudes,
                          const Block& moments, const Execution& execution);

void multiply_columns(const Block& block, const Floats& factors);

}  // namespace graftwork::calibration
