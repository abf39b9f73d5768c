#pragma once

#include <vector>

#include "graftwork/tensor/tensor.h"

namespace graftwork {

class TensorStore;

/// A box inside a larger tensor of the same rank.
struct TensorPart {
  Shape start;
  Tensor tensor;
};

/// A lazy tensor made of parts whose elements are whole bytes. Throws unless they are of that type
/// and cover each element once. A read costs time for each part.
Tensor assemble_tensor(DType dtype, const Shape& shape, std::vector<TensorPart> parts);

/// The tensors one after another along `axis`. Throws if their other sizes differ.
Tensor concatenate_tensors(const std::vector<Tensor>& tensors, size_t axis);

/// As ONNX's Gather, lazily. Throws if an index is out of range. See `view_tensor` for `store`.
Tensor take_tensor(const Tensor& tensor, const Tensor& indices, size_t axis,
                   TensorStore* store = nullptr);

}  // namespace graftwork
