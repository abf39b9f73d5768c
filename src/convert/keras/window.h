#pragma once

#include "convert/keras/rules.h"

namespace graftwork::keras {

/// How a convolution or a pooling layer slides over its input.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  std::string padding;
  bool is_channels_first = false;

  size_t tensor_rank() const { return kernel.size() + 2; }

  /// How far the dilated kernel reaches along a spatial axis.
  int64_t reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

  /// The kernel's shape, the strides and the padding, for an input that has its channels first.
  Attributes attributes_for(const Expr& x) const;
};

/// Applies `build`, which wants the channels second, to a tensor of either layout.
Expr with_channels_first(const Expr& x, bool is_channels_first,
                         const std::function<Expr(const Expr&)>& build);

}  // namespace graftwork::keras
