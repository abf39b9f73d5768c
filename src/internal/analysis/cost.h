#pragma once

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {

/// Of a matrix product, a convolution or a recurrent layer, and of those in a node's subgraphs,
/// once. A size that is not known counts as 1. Any other node has none.
double count_multiply_adds(const Node& node, const Inference& facts);

/// False for an operator that is not known, for a product whose ranks are not, and for a product
/// that a loop repeats or a branch may skip.
bool can_count_multiply_adds(const Node& node, const Inference& facts);

}  // namespace graftwork
