#pragma once

#include <cstdint>
#include <span>

#include "graftwork/base/bytes.h"

namespace graftwork::kernels {

enum class FloatFormat : uint8_t { Float32, Float16, BFloat16 };

/// `from` holds as many elements as `to`.
void widen_floats(FloatFormat format, ConstBytes from, std::span<float> to);

/// Rounds to the nearest, ties to even. What is too large becomes infinite.
void narrow_floats(std::span<const float> from, FloatFormat format, Bytes to);

/// Brings finite values into [-limit, limit], and returns how many were outside.
uint64_t clamp_floats(std::span<float> values, float limit);

/// `factors` holds one for each value, or one for all.
void multiply_floats(std::span<float> values, std::span<const float> factors);

/// Adds each row times its weight to `sums`, in order. A row is as long as `sums`.
void add_weighted_rows(std::span<const float> weights, std::span<const float> rows,
                       std::span<float> sums);

}  // namespace graftwork::kernels
