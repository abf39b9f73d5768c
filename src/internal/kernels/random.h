#pragma once

#include <cstdint>

#include "graftwork/base/bytes.h"
#include "internal/kernels/floats.h"

namespace graftwork::kernels {

/// Fills `out` with 32-bit words, each a hash of `key` and the word's index.
void fill_random_bits(uint64_t key, Bytes out);

/// Turns each signed 16-bit number n of `bits` into the float (2n + 1 + `shift`) * `step`.
/// There is one rounded product and no sum of floats, so every target gives the same bits.
void scale_random_bits(ConstBytes bits, int32_t shift, float step, FloatFormat format, Bytes out);

}  // namespace graftwork::kernels
