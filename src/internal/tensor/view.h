#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graftwork/tensor/tensor.h"

// Lazy rearrangements of a tensor's elements.
namespace graftwork {

class TensorStore;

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
///
/// A view of a view, or of a cast of one, becomes a single view where strides can say it. Otherwise
/// a scattered tensor is put in order in `store` when the view is first read; without a store, each
/// small read of it pays for the scattering again.
Tensor view_tensor(const Tensor& tensor, const StridedView& view, TensorStore* store = nullptr);

/// Axis i of the result is axis `permutation[i]` of the tensor. Throws if it is no permutation.
Tensor transpose_tensor(const Tensor& tensor, std::span<const int64_t> permutation,
                        TensorStore* store = nullptr);

/// Repeats the tensor as NumPy's broadcasting does. Throws if it does not broadcast to `shape`.
Tensor broadcast_tensor(const Tensor& tensor, const Shape& shape, TensorStore* store = nullptr);

/// For any type. Throws unless `shape` has as many elements.
Tensor reshape_tensor(const Tensor& tensor, const Shape& shape);

/// Through how many lazy steps a read of the tensor recurses.
int lazy_depth(const Tensor& tensor);

/// A whole number of mebibytes in which the tensor is read from start to end at full speed.
uint64_t sequential_read_size(const Tensor& tensor);

}  // namespace graftwork
