#pragma once

#include "graftwork/base/bytes.h"

namespace graftwork::kernels {

// Elements of 2 or 4 bits are packed from the low bits of each byte upwards. Unpacked, each sits in
// the top bits of its own byte, where its sign and magnitude read like an 8-bit element's.

/// `unpacked` has 8 / `bits` bytes for each byte of `packed`.
void unpack_elements(unsigned bits, ConstBytes packed, Bytes unpacked);

/// The inverse of `unpack_elements`. The spare low bits of `unpacked` must be zero.
void pack_elements(unsigned bits, ConstBytes unpacked, Bytes packed);

}  // namespace graftwork::kernels
