#pragma once

#include <optional>

#include "graftwork/tensor/tensor.h"

namespace graftwork::quant {

/// A constant as ONNX's DequantizeLinear takes it.
struct LinearCodes {
  Tensor codes;
  Tensor scales;
  std::optional<Tensor> zeros;
  int64_t axis = 0;   ///< From the front. It does not count if there is one scale.
  int64_t block = 0;  ///< 0 for one scale at each index of the axis.
};

/// (codes - zeros) * scales, lazily and in float32. Throws if the parts do not fit each other.
Tensor dequantize_linear(const LinearCodes& stored);

/// The codes that QuantizeLinear makes of the floats in `values.codes`, lazily.
Tensor quantize_linear(const LinearCodes& values, DType dtype);

/// The least and the largest code of a type.
std::pair<double, double> code_range(DType dtype);

}  // namespace graftwork::quant
