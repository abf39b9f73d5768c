#pragma once

#include <cstdint>
#include <string_view>

#include "graftwork/tensor/tensor.h"

namespace graftwork {

/// Values spread evenly over [center - radius, center + radius].
struct Uniform {
  double center = 0;
  double radius = 1;
};

/// A lazy tensor of random values, rounded to `dtype` and clamped to its finite range. Each element
/// depends only on `seed`, `name` and its index. Strings come out empty.
Tensor random_tensor(DType dtype, const Shape& shape, Uniform distribution, uint64_t seed,
                     std::string_view name);

/// As `random_tensor`, for int64 values from `low` to `high`, each as likely as any other.
Tensor random_integers(const Shape& shape, int64_t low, int64_t high, uint64_t seed,
                       std::string_view name);

}  // namespace graftwork
