#pragma once

#include <cstddef>
#include <cstdint>

#include "internal/kernels/two_four.h"

// Element i has bit i % 8 of mask byte i / 8. A mask has just enough bytes for its elements, and
// its spare bits are 0.
namespace graftwork::kernels {

/// Sets the bit of each element that is not zero. -0 is zero, and NaN is not.
void mask_nonzeros(ElementFormat format, ConstBytes in, Bytes mask);

/// Replaces each half-byte n of `mask` with `table[n]`. `table` has 16 bytes.
void map_nibbles(ConstBytes table, Bytes mask);

uint64_t count_bits(ConstBytes mask);

/// Copies the elements of `width` bytes whose bits are set to `values`, in order. `values` must be
/// just large enough for them.
void compact(size_t width, ConstBytes in, ConstBytes mask, Bytes values);

/// `mask_nonzeros`, `map_nibbles` if `table` is not empty, and `compact`, in one pass over `in`.
/// Nothing is written past the end of `values`, even if the mask turns out to need more.
void mask_and_compact(ElementFormat format, ConstBytes table, ConstBytes in, Bytes mask,
                      Bytes values);

/// The inverse of `compact`. Elements whose bits are clear become zero bytes.
void expand(size_t width, ConstBytes values, ConstBytes mask, Bytes out);

}  // namespace graftwork::kernels
