#pragma once

#include <optional>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/runtime/inputs.h"

namespace graftwork {

/// The values that are safe for an integer input, judging by the nodes that it reaches. Nothing if
/// none of them restricts it.
std::optional<ValueRange> safe_range(const Value& input, const Inference& types);

}  // namespace graftwork
