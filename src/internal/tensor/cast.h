#pragma once

#include <cstdint>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/tensor/tensor.h"

// Lazy arithmetic on each element of a tensor.
namespace graftwork {

/// Whether `cast_tensor` takes these types: real numbers and bool, but nothing to float8_e8m0.
bool can_cast(DType from, DType to);

/// How many finite elements of a float16, bfloat16 or float32 tensor are over `limit` in magnitude.
uint64_t count_beyond(const Tensor& tensor, float limit, const Execution& execution = {});

/// As ONNX's Cast: floats round to the nearest, and integers wrap.
Tensor cast_tensor(const Tensor& tensor, DType dtype, Overflow overflow = Overflow::ToInfinity);

/// Multiplies the elements of a float16, bfloat16, float32 or float64 tensor: the first
/// `run_length` by the first factor, and so on, starting over when the factors run out.
Tensor scale_tensor(const Tensor& tensor, std::vector<double> factors, uint64_t run_length);

}  // namespace graftwork
