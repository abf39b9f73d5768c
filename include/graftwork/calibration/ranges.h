#pragma once

#include <cstdint>

namespace graftwork {

/// How the range of an activation is chosen. What lies outside it is clipped.
enum class RangeMethod : uint8_t {
  MinMax,
  Percentile,  ///< It holds 99.999% of the values.
  Entropy,     ///< The least KL divergence between the values and their rounded form.
  Mse,         ///< The least squared error.
};

}  // namespace graftwork
