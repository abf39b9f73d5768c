#pragma once

#include "convert/keras/rules.h"
#include "convert/sliding_window.h"

namespace graftwork::keras {

/// The window of a convolution or a pooling layer.
struct Window : convert::SlidingWindow {
  std::string padding;
  bool is_channels_first = false;

  size_t tensor_rank() const { return sizes.size() + 2; }

  /// The kernel's shape, the strides and the padding, for an input that has its channels first.
  Attributes attributes_for(const Expr& x) const;

  /// Those of a ConvTranspose. `given` is Keras's `output_padding`, or empty.
  Attributes transposed_attributes(Shape given) const;

  /// A Conv of those inputs.
  Expr slide(const Exprs& inputs, int64_t groups = 1) const;
};

/// That of a convolution layer.
Window read_window(Settings& settings);

/// From Keras's [kernel..., a, b] to ONNX's [b, a, kernel...].
Shape kernel_order(int64_t rank);

Expr pool_adaptively(Expr x, const Shape& sizes, bool is_channels_first, bool takes_maximum);

/// Applies `build`, which wants the channels second, to a tensor of either layout.
Expr with_channels_first(const Expr& x, bool is_channels_first,
                         const std::function<Expr(const Expr&)>& build);

}  // namespace graftwork::keras
