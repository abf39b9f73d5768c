#pragma once

#include <string>

#include "graftwork/formats/onnx/inference.h"
#include "internal/formats/onnx/schema.h"

// What the builder checks beyond libonnx's inference. Each gives the fault, or an empty text.
namespace graftwork::rewrite {

/// libonnx would say it too, but not which inputs.
std::string find_mixed_types(const Node& node, const Schema& schema, const Inference& facts);

/// Faults that libonnx lets through, and that a runtime would stop at. The node has been inferred.
std::string find_shape_fault(const Node& node, const Inference& facts);

}  // namespace graftwork::rewrite
