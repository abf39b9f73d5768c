#pragma once

#include <string>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork::analysis {

/// Why the sizes of the node's operands do not fit each other, where libonnx does not look. Empty
/// if they do, or are not known.
std::string find_size_conflict(const Node& node, const Inference& facts);

}  // namespace graftwork::analysis
