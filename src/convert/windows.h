#pragma once

#include "convert/rules.h"

namespace graftwork::convert {

/// How a convolution or a pool slides over its input. The lists are of the spatial axes.
struct Window {
  int64_t rank = 4;
  bool has_channels_last = true;
  Integers sizes;
  Integers strides;
  Integers dilations;
  std::string padding;     ///< "VALID", "SAME" or "EXPLICIT".
  Integers explicit_pads;  ///< All that go before, then all that go after.

  /// Reads the node's attributes; the caller sets `sizes`.
  Window(const Call& call, int64_t rank);

  /// The spatial entries of a list for all axes. Throws unless the others are 1.
  Integers spatial(const Integers& all, const char* what) const;

  Expr to_channels_first(const Expr& x) const {
    return has_channels_last ? channels_first(x, rank) : x;
  }
  Expr to_own_layout(const Expr& x) const { return has_channels_last ? channels_last(x, rank) : x; }

  /// From the first element that the window reads to the last.
  int64_t reach(size_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }

  /// The attributes of an ONNX operator on `x`, which has its channels first. Where they cannot say
  /// how to pad, `x` is padded with `filler` instead.
  Attributes attributes_for(Expr& x, double filler) const;
};

}  // namespace graftwork::convert
