#pragma once

#include "internal/calibration/layers.h"

namespace graftwork::calibration {

/// Takes the output heads out of `layers`, and returns them. A head is a last layer that gives
/// scores for classes or tokens. An `include` pattern that matches nothing but heads keeps those
/// in. `constants` are all of the model's.
std::vector<Layer> take_out_heads(const Model& model, const std::vector<ConstantInfo>& constants,
                                  const std::vector<std::string>& include,
                                  std::vector<Layer>& layers);

}  // namespace graftwork::calibration
