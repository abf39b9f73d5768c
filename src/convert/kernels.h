#pragma once

#include <cstdint>
#include <string_view>

#include "graftwork/tensor/dtype.h"

namespace graftwork::convert {

inline constexpr int64_t kFirstOpset = 13;
inline constexpr int64_t kLastOpset = 23;

/// Whether ONNX Runtime's CPU provider runs the operator with that type for the type variable.
bool has_kernel(std::string_view op, int64_t opset, std::string_view variable, DType dtype);

}  // namespace graftwork::convert
