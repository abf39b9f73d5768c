#pragma once

#include <cstddef>
#include <cstdint>

#include "graftwork/base/bytes.h"

/// Vector routines on spans. Spans need no alignment, and input and output must not overlap.
namespace graftwork::kernels {

/// How the bits of an element give its magnitude.
enum class Encoding : uint8_t {
  Float,           ///< Sign and magnitude. NaN ranks above infinity, and -0 is zero.
  FloatOneZero,    ///< The 8-bit "fnuz" floats, whose -0 pattern is NaN.
  TwosComplement,  ///< The most negative value has the largest magnitude.
};

struct ElementFormat {
  size_t bytes = 4;  ///< 1, 2, 4 or 8.
  Encoding encoding = Encoding::Float;
};

// A group is four elements `stride` apart. The spans hold whole blocks of 4 * `stride` elements,
// each block being four rows whose columns are the groups.

/// Copies `in` to `out` with the two smallest magnitudes of each group set to +0. Of equal
/// magnitudes the earlier is zeroed.
void prune_two_four(ElementFormat format, size_t stride, ConstBytes in, Bytes out);

/// Whether every group has at least two zeros.
bool is_two_four(ElementFormat format, size_t stride, ConstBytes in);

uint64_t count_zeros(ElementFormat format, ConstBytes in);

}  // namespace graftwork::kernels
