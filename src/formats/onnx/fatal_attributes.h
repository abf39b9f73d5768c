#pragma once

#include "graftwork/graph/model.h"

namespace graftwork::onnx_io {

/// Throws for a value that no valid model has, and on which libonnx or ONNX Runtime would crash.
/// `input` is what is known of the node's first input. tests/files/attribute_campaign.py finds
/// them.
void refuse_fatal_attributes(const Node& node, const ValueType& input);

}  // namespace graftwork::onnx_io
