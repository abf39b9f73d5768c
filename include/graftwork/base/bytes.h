#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace graftwork {

static_assert(std::endian::native == std::endian::little,
              "model files are little-endian, and their bytes are used as they are");

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

inline ConstBytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

inline Bytes writable_bytes_of(std::string& text) {
  return std::as_writable_bytes(std::span(text));
}

}  // namespace graftwork
