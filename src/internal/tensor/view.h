#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graftwork/tensor/tensor.h"

// Lazy rearrangements of a tensor's elements.
namespace graftwork {

/// Element (i, j, ...) of a view is element `first + i * strides[0] + j * strides[1] + ...` of the
/// tensor behind it. A stride may be zero or negative.
struct StridedView {
  Shape shape;
  std::vector<int64_t> strides;
  int64_t first = 0;

  /// The view that changes nothing.
  static StridedView of(const Shape& shape);
};

/// Whether `view_tensor` takes this type: all do but strings and unknown ones.
bool has_views(DType dtype);

/// Throws if the view reaches outside the tensor.
Tensor view_tensor(const Tensor& tensor, const StridedView& view);

/// Axis i of the result is axis `permutation[i]` of the tensor. Throws if it is no permutation.
Tensor transpose_tensor(const Tensor& tensor, std::span<const int64_t> permutation);

/// Repeats the tensor as NumPy's broadcasting does. Throws if it does not broadcast to `shape`.
Tensor broadcast_tensor(const Tensor& tensor, const Shape& shape);

/// For any type. Throws unless `shape` has as many elements.
Tensor reshape_tensor(const Tensor& tensor, const Shape& shape);

}  // namespace graftwork
