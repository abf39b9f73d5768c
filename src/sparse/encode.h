#pragma once

#include "sparse/selection.h"

// The parts of a bitmask-compressed tensor, as lazy views of the dense one.
namespace graftwork::sparse {

/// The selected elements in row-major order.
SourcePtr selected_values(const Tensor& dense, Selection selection, const SparsityProfile& profile);

/// uint8, with the last axis packed.
Tensor selection_mask(const Tensor& dense, Selection selection);

/// int64, with the shape of the leading axes: for each row, the non-zeros in the rows before it
/// along axis 0 alone.
Tensor row_offsets(const Tensor& dense, const SparsityProfile& profile);

/// The shape of the mask for a dense shape of rank 1 or more.
Shape mask_shape_for(Shape shape);

/// The product of all dimensions but the last.
uint64_t row_count(const Shape& shape);

}  // namespace graftwork::sparse
