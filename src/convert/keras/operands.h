#pragma once

#include "internal/rewrite/layers.h"

// What the layers ask of their tensors.
namespace graftwork::keras {

using namespace rewrite;  // NOLINT(*-using-namespace): it is the language of this folder.

Expr to_float(const Expr& x);
void require_float(const Expr& x);
void require_rank(const Expr& x, int64_t rank);

/// Counted from the front. Throws if one is there twice.
Integers sorted_axes(const Expr& x, const Integers& axes);

Integers from_the_front(const Expr& x, Integers axes);

Expr swapped(const Expr& x, int64_t one, int64_t other);

/// The other axes keep their order.
Expr with_axes_last(const Expr& x, const Integers& axes);

/// Counterclockwise, in the plane of two axes.
Expr quarter_turned(Expr x, int64_t turns, const Integers& plane);

/// Of bools: whether any element along the axes is true.
Expr reduce_any(const Expr& x, const Integers& axes, bool keeps_axes);

/// The first result of TensorFlow's operator of that name.
Expr tensorflow(const std::string& type, const Exprs& inputs, const Attributes& attributes = {});

/// A lazy float32 tensor of one value, for a weight that a layer lacks.
Tensor filled(const Shape& shape, double value);

}  // namespace graftwork::keras
