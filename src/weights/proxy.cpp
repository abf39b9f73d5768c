#include "weights/proxy.h"

#include <algorithm>
#include <cmath>

namespace graftwork::weights {
namespace {

constexpr size_t kSampleSize = 4096;
constexpr Uniform kNearOne = {.center = 1, .radius = 0.1};
constexpr Uniform kNearZero = {.center = 0, .radius = 0.02};

/// Uniform on ±sqrt(3 / n) has variance 1 / n, so a sum of n products keeps its inputs' variance.
Uniform scaled_by_fan_in(uint64_t fan_in) {
  return {.radius = std::sqrt(3.0 / static_cast<double>(std::max<uint64_t>(fan_in, 1)))};
}

/// With the axis unknown, errs towards small values, which cannot overflow.
uint64_t guess_fan_in(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.empty() || tensor.element_count() == 0) {
    return 1;
  }
  const auto rows = static_cast<uint64_t>(shape.front());
  return std::max(rows, tensor.element_count() / rows);
}

Uniform real_distribution(const ConstantInfo& info) {
  const Tensor& tensor = info.tensor();
  switch (info.role) {
    case Role::Matrix:
      return scaled_by_fan_in(info.fan_in != 0 ? info.fan_in : guess_fan_in(tensor));
    case Role::Embedding:
      return scaled_by_fan_in(tensor.shape().empty() ? 1 : tensor.shape().back());
    case Role::Bias:
    case Role::Parameter:
      return kNearZero;
    case Role::Gain:
    case Role::Variance:
      return kNearOne;
    // Only Polygraphy strips the next four.
    case Role::Index:
    case Role::ZeroPoint:
      return {.center = 0, .radius = 0};
    case Role::Shape:
      return {.center = 1, .radius = 0};
    case Role::QuantizationScale:
      return {.center = 0.002, .radius = 0.001};
    default:
      if (is_integer(tensor.dtype()) && !is_quantized_type(tensor.dtype())) {
        return {.center = 0, .radius = 0};  // It may well be an index.
      }
      // A vector may be a bias, a gain or a variance. Values near 1 are safe for all three.
      return tensor.shape().size() < 2 ? kNearOne : scaled_by_fan_in(guess_fan_in(tensor));
  }
}

std::optional<double> sample_mean(const std::optional<Tensor>& tensor, bool of_magnitudes) {
  if (!tensor || tensor->element_count() == 0) {
    return std::nullopt;
  }
  const std::vector<double> sample = tensor->leading_numbers(kSampleSize);
  double sum = 0;
  for (const double value : sample) {
    sum += of_magnitudes ? std::abs(value) : value;
  }
  return std::isfinite(sum) ? std::optional(sum / static_cast<double>(sample.size()))
                            : std::nullopt;
}

/// Whole numbers that come out as `real` once dequantized, as nearly as the type allows.
Uniform integer_distribution(const ConstantInfo& info, Uniform real, std::optional<double> scale) {
  const DType dtype = info.tensor().dtype();
  const double largest = std::min(largest_value(dtype), 32767.0);
  const bool is_unsigned = kind_of(dtype) == DTypeKind::Unsigned;
  const double middle = is_unsigned ? (largest + 1) / 2 : 0;
  const std::optional<double> zero_point = sample_mean(info.quantization.zero_point, false);
  if (scale) {
    const double radius = std::clamp(real.radius / *scale, 1.0, std::max(largest - middle, 1.0));
    return {.center = zero_point.value_or(0) + real.center / *scale, .radius = radius};
  }
  if (is_quantized_type(dtype)) {
    // Trained weights seldom come near the ends of their range.
    return {.center = zero_point.value_or(middle), .radius = std::max((largest - middle) / 2, 1.0)};
  }
  return {.center = is_unsigned ? 2.0 : 0.0, .radius = 2};
}

}  // namespace

Uniform proxy_distribution(const ConstantInfo& info) {
  const DType dtype = info.tensor().dtype();
  if (dtype == DType::Bool) {
    return {.center = 0.5, .radius = 0.5};
  }
  if (info.packs_scales) {
    return {.center = 16, .radius = 15};  // Such bytes make a small scale in any float format.
  }
  Uniform real = real_distribution(info);
  if (real.radius == 0) {
    return real;
  }
  std::optional<double> scale = sample_mean(info.quantization.scale, true);
  if (scale == 0.0) {
    scale.reset();
  }
  if (is_integer(dtype)) {
    return integer_distribution(info, real, scale);
  }
  if (is_quantized_type(dtype)) {
    const double smallest_step = decode_element(dtype, 1);
    real.center /= scale.value_or(1);
    real.radius =
        std::clamp(real.radius / scale.value_or(1), 2 * smallest_step, largest_value(dtype));
  }
  return real;
}

}  // namespace graftwork::weights
