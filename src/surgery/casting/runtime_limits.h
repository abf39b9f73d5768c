#pragma once

#include <string_view>

#include "surgery/casting/typed_model.h"

namespace graftwork::casting {

/// Why ONNX Runtime's CPU provider cannot be given the node in float16, though its schema allows
/// it. Empty if it can. The tests hold this against the oldest and the newest runtime that they
/// have.
std::string_view float16_obstacle(const Node& node, const TypedModel& types);

/// Whether it is one of the nodes around a convolution that `quantize` has placed for ONNX Runtime.
bool is_in_integer_kernel(const Node& node, const TypedModel& types);

}  // namespace graftwork::casting
