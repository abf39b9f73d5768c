#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace graftwork::kernels {

/// For each mask of a few elements, the byte shuffles that compact and expand them.
template <size_t kWidth>
struct ShuffleTables {
  static constexpr size_t kElements = std::min<size_t>(8, 16 / kWidth);
  static constexpr uint8_t kZeroByte = 0x80;
  using Table = std::array<std::array<uint8_t, 16>, size_t{1} << kElements>;

  constexpr ShuffleTables() {
    for (size_t mask = 0; mask < compact.size(); ++mask) {
      expand[mask].fill(kZeroByte);
      uint8_t kept = 0;
      for (size_t byte = 0; byte < kElements * kWidth; ++byte) {
        if ((mask >> (byte / kWidth) & 1) != 0) {
          compact[mask][kept] = static_cast<uint8_t>(byte);
          expand[mask][byte] = kept++;
        }
      }
    }
  }

  alignas(16) Table compact{};
  alignas(16) Table expand{};
};

template <size_t kWidth>
inline constexpr ShuffleTables<kWidth> kShuffleTables;

}  // namespace graftwork::kernels
