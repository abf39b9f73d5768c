#pragma once

#include <cstdint>

#include "graftwork/base/error.h"

namespace graftwork {

inline uint64_t checked_add(uint64_t left, uint64_t right) {
  uint64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) {
    throw Error(ErrorCode::LimitExceeded, "a size does not fit in 64 bits");
  }
  return sum;
}

inline uint64_t checked_multiply(uint64_t left, uint64_t right) {
  uint64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) {
    throw Error(ErrorCode::LimitExceeded, "a size does not fit in 64 bits");
  }
  return product;
}

constexpr uint64_t divide_up(uint64_t value, uint64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

inline uint64_t round_up(uint64_t value, uint64_t multiple) {
  return checked_multiply(divide_up(value, multiple), multiple);
}

/// Whether [offset, offset + length) lies inside [0, size), without overflowing.
constexpr bool range_fits(uint64_t offset, uint64_t length, uint64_t size) {
  return offset <= size && length <= size - offset;
}

}  // namespace graftwork
