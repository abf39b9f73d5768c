#pragma once

#include "calibration/layers.h"

namespace graftwork::calibration {

/// Moves the output heads from `layers` to the report. A head is a last layer that gives scores for
/// classes or tokens. An `include` pattern that matches nothing but heads keeps those.
void spare_output_heads(const Model& model, const PruneOptions& selection,
                        std::vector<Layer>& layers, PruneReport& report);

}  // namespace graftwork::calibration
