#pragma once

#include "calibration/layers.h"

namespace graftwork::calibration {

/// For each group of the layer in turn, the sum of x x' over every vector x that a row of its
/// weights meets in these batches. Throws if that is not finite.
Floats second_moments(const Layer& layer, const std::vector<Tensor>& batches,
                      const std::function<void()>& after_batch);

/// Whether the two meet the same vectors.
bool share_moments(const Layer& one, const Layer& other);

}  // namespace graftwork::calibration
