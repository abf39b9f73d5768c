#pragma once

#include "convert/rules.h"
#include "convert/sliding_window.h"

namespace graftwork::convert {

/// The window of a TensorFlow node.
struct Window : SlidingWindow {
  int64_t rank = 4;
  bool has_channels_last = true;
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

  /// The attributes of an ONNX operator on `x`, which has its channels first. Where they cannot say
  /// how to pad, `x` is padded with `filler` instead.
  Attributes attributes_for(Expr& x, double filler) const;
};

}  // namespace graftwork::convert
