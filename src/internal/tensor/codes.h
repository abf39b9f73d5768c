#pragma once

#include <cstdint>
#include <cstring>

#include "graftwork/base/bytes.h"

// The bits of single elements. Those under a byte are packed from the low bits upwards, so one of
// 6 bits may lie across two bytes.
namespace graftwork {

inline uint64_t load_code(ConstBytes bytes, size_t index, unsigned bits) {
  const size_t first = index * bits / 8;
  uint64_t code = 0;
  if (bits > 8) {
    std::memcpy(&code, &bytes[first], bits / 8);
    return code;
  }
  const size_t shift = index * bits % 8;
  code = std::to_integer<uint64_t>(bytes[first]);
  if (shift + bits > 8) {
    code |= std::to_integer<uint64_t>(bytes[first + 1]) << 8;
  }
  return code >> shift & ((1U << bits) - 1);
}

/// Elements must be stored in order: the first of a byte clears the others.
inline void store_code(uint64_t code, Bytes bytes, size_t index, unsigned bits) {
  const size_t first = index * bits / 8;
  if (bits > 8) {
    std::memcpy(&bytes[first], &code, bits / 8);
    return;
  }
  const size_t shift = index * bits % 8;
  const uint64_t placed = (code & ((1U << bits) - 1)) << shift;
  bytes[first] = (shift == 0 ? std::byte{0} : bytes[first]) | static_cast<std::byte>(placed);
  if (shift + bits > 8) {
    bytes[first + 1] = static_cast<std::byte>(placed >> 8);
  }
}

}  // namespace graftwork
