#pragma once

#include <cstdint>

#include "graftwork/tensor/source.h"

// A stored mask starts each row on a new byte. The kernels take a flat one, with no gaps. The two
// are the same when a row has a multiple of 8 columns.
namespace graftwork::sparse {

SourcePtr pad_rows(SourcePtr flat_mask, uint64_t rows, uint64_t columns);

/// Ignores the spare bits of each row.
SourcePtr unpad_rows(SourcePtr stored_mask, uint64_t rows, uint64_t columns);

}  // namespace graftwork::sparse
