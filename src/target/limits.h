#pragma once

#include "graftwork/formats/onnx/inference.h"

namespace graftwork::target {

/// Why TensorRT refuses a node that its table admits, for a cause that the table's syntax cannot
/// say; empty if it does not.
std::string find_broken_limit(const Node& node, const Inference& facts);

}  // namespace graftwork::target
