#pragma once

#include <optional>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

/// With `ceil_mode`, ONNX drops a last window that starts behind the input. It says so from
/// opset 22.
bool may_drop_a_window(const Node& pool, const ValueType& input);

/// The pads with which a pool that has `ceil_mode` needs none, if there are any.
std::optional<std::vector<int64_t>> pads_without_ceil_mode(const Node& pool);

}  // namespace graftwork
