#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graftwork/base/bytes.h"
#include "graftwork/tensor/dtype.h"
#include "internal/tensor/rows.h"

namespace graftwork {

/// The floats that are worked on at a time, between two kernels. They stay in the nearest cache.
inline constexpr size_t kFloatBlock = 2048;

/// Converts runs of elements that start on a byte, for types that `can_cast`.
class Converter {
 public:
  Converter(DType from, DType to, Overflow overflow = Overflow::ToInfinity);

  void convert(size_t count, ConstBytes from, Bytes to) const;

 private:
  uint64_t convert_one(uint64_t code) const;
  void convert_floats(size_t count, ConstBytes from, Bytes to) const;

  DType from_;
  DType to_;
  Overflow overflow_;
  std::vector<uint64_t> table_;  ///< Every result, for elements of up to 8 bits.
  std::vector<uint64_t> pairs_;  ///< Both results of each byte, from 4 bits to 32.
};

}  // namespace graftwork
