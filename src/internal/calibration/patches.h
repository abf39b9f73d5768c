#pragma once

#include "graftwork/graph/node.h"

namespace graftwork::calibration {

/// For each place in the kernel and each step of the window, the element of a channel that they
/// meet; -1 for padding. Empty if the convolution cannot take an input of that shape.
std::vector<Shape> patch_sources(const Node& convolution, const Shape& kernel, const Shape& input);

}  // namespace graftwork::calibration
