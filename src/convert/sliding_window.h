#pragma once

#include <optional>

#include "convert/import_builder.h"

namespace graftwork::convert {

/// How a convolution or a pool slides over its input, in TensorFlow and in Keras. The lists are of
/// the spatial axes.
struct SlidingWindow {
  Integers sizes;
  Integers strides;
  Integers dilations;

  /// From the first element that the window reads to the last.
  int64_t reach(size_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }

  /// ONNX's `pads` for "same" padding of `x`, which has its channels first. Nothing if they depend
  /// on a size that is not fixed.
  std::optional<Integers> same_pads(const Expr& x) const;

  /// Whether a stride skips elements, which makes ONNX Runtime's own `auto_pad` go negative.
  bool leaves_gaps() const;
};

/// Throws for a padded window that TensorFlow shifts on a CPU, against its own definition.
void require_aligned_in_3d(int64_t stride, int64_t reach);

}  // namespace graftwork::convert
