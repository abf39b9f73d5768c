#include "internal/kernels/transpose.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace {

/// Copies the elements from a row and a column on, one at a time.
HWY_INLINE void transpose_rest(const Transposition matrix, size_t width, size_t first_row,
                               size_t first_column, size_t end_column) {
  for (size_t column = first_column; column < end_column; ++column) {
    for (size_t row = first_row; row < matrix.rows; ++row) {
      std::memcpy(matrix.to + column * matrix.to_pitch + row * width,
                  matrix.from + row * matrix.from_pitch + column * width, width);
    }
  }
}

#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE || HWY_TARGET_IS_SVE

template <typename Lane>
void transpose_lanes(const Transposition matrix) {
  transpose_rest(matrix, sizeof(Lane), 0, 0, matrix.columns);
}

#else

constexpr size_t kLineBytes = 64;

/// Interleaving the upper half of the rows with the lower, once for each halving, transposes them.
template <typename Lane>
HWY_INLINE void transpose_square(const std::byte* from, size_t from_pitch, std::byte* to,
                                 size_t to_pitch) {
  constexpr size_t kSide = 16 / sizeof(Lane);
  const hn::Full128<Lane> tag;
  std::array<hn::Vec<decltype(tag)>, kSide> rows;
#pragma GCC unroll 16
  for (size_t row = 0; row < kSide; ++row) {
    rows[row] = load(tag, from + row * from_pitch);
  }
#pragma GCC unroll 4
  for (size_t round = 1; round < kSide; round *= 2) {
    const auto before = rows;
#pragma GCC unroll 8
    for (size_t row = 0; row < kSide / 2; ++row) {
      rows[2 * row] = hn::InterleaveLower(tag, before[row], before[row + kSide / 2]);
      rows[2 * row + 1] = hn::InterleaveUpper(tag, before[row], before[row + kSide / 2]);
    }
  }
#pragma GCC unroll 16
  for (size_t row = 0; row < kSide; ++row) {
    store(rows[row], to + row * to_pitch);
  }
}

/// A cache line on each side. Rows of a power of two share a few sets of the cache, so this goes
/// through a buffer, and touches each line of the matrices just once.
template <typename Lane>
HWY_INLINE void transpose_tile(const std::byte* from, size_t from_pitch, std::byte* to,
                               size_t to_pitch) {
  constexpr size_t kSide = 16 / sizeof(Lane);
  constexpr size_t kTileSide = kLineBytes / sizeof(Lane);
  alignas(kLineBytes) std::array<std::byte, kTileSide * kLineBytes> tile;
  for (size_t row = 0; row < kTileSide; row += kSide) {
    for (size_t column = 0; column < kTileSide; column += kSide) {
      transpose_square<Lane>(from + row * from_pitch + column * sizeof(Lane), from_pitch,
                             &tile[column * kLineBytes + row * sizeof(Lane)], kLineBytes);
    }
  }
  for (size_t line = 0; line < kTileSide; ++line) {
    std::memcpy(to + line * to_pitch, &tile[line * kLineBytes], kLineBytes);
  }
}

template <typename Lane>
void transpose_lanes(const Transposition matrix) {
  constexpr size_t kSide = 16 / sizeof(Lane);
  constexpr size_t kTileSide = kLineBytes / sizeof(Lane);
  const size_t tiled_rows = matrix.rows / kTileSide * kTileSide;
  const size_t tiled_columns = matrix.columns / kTileSide * kTileSide;
  for (size_t column = 0; column < tiled_columns; column += kTileSide) {
    const size_t next_end = std::min(column + 2 * kTileSide, tiled_columns);
    for (size_t row = 0; row < tiled_rows; row += kTileSide) {
      // The output is seldom in the cache, and no CPU foresees such long steps.
      for (size_t next = column + kTileSide; next < next_end; ++next) {
        __builtin_prefetch(matrix.to + next * matrix.to_pitch + row * sizeof(Lane), 1, 2);
      }
      transpose_tile<Lane>(
          matrix.from + row * matrix.from_pitch + column * sizeof(Lane), matrix.from_pitch,
          matrix.to + column * matrix.to_pitch + row * sizeof(Lane), matrix.to_pitch);
    }
  }
  const size_t rows = matrix.rows / kSide * kSide;
  const size_t columns = matrix.columns / kSide * kSide;
  for (size_t column = 0; column < columns; column += kSide) {
    for (size_t row = column < tiled_columns ? tiled_rows : 0; row < rows; row += kSide) {
      transpose_square<Lane>(
          matrix.from + row * matrix.from_pitch + column * sizeof(Lane), matrix.from_pitch,
          matrix.to + column * matrix.to_pitch + row * sizeof(Lane), matrix.to_pitch);
    }
  }
  transpose_rest(matrix, sizeof(Lane), rows, 0, columns);
  transpose_rest(matrix, sizeof(Lane), 0, columns, matrix.columns);
}

#endif

void transpose_on_target(const Transposition& matrix) {
  switch (matrix.element_bytes) {
    case 1:
      transpose_lanes<uint8_t>(matrix);
      break;
    case 2:
      transpose_lanes<uint16_t>(matrix);
      break;
    case 4:
      transpose_lanes<uint32_t>(matrix);
      break;
    case 8:
      transpose_lanes<uint64_t>(matrix);
      break;
    default:
      transpose_rest(matrix, matrix.element_bytes, 0, 0, matrix.columns);
  }
}

}  // namespace
}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graftwork::kernels {

HWY_EXPORT(transpose_on_target);

void transpose(const Transposition& matrix) { HWY_DYNAMIC_DISPATCH(transpose_on_target)(matrix); }

}  // namespace graftwork::kernels
#endif
