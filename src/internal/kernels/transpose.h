#pragma once

#include <cstddef>

namespace graftwork::kernels {

/// A matrix to be copied with its rows and columns swapped. A pitch is the bytes from one row to
/// the next. The two sides must not overlap.
struct Transposition {
  size_t element_bytes = 0;
  size_t rows = 0;  ///< Of `from`.
  size_t columns = 0;
  const std::byte* from = nullptr;
  size_t from_pitch = 0;
  std::byte* to = nullptr;
  size_t to_pitch = 0;
};

void transpose(const Transposition& matrix);

}  // namespace graftwork::kernels
