#pragma once

#include <functional>
#include <string>

#include "convert/import_builder.h"

// What the operators that pick and place elements have in common.
namespace graftwork::convert {

/// Makes one axis of those from `first_axis` up to and without `end_axis`; of none, one of size 1.
Expr merge_axes(const Expr& x, int64_t first_axis, int64_t end_axis);

/// Each amount is a number, or a vector of one element. `mode` is ONNX's.
Expr pad_axis(const Expr& x, int64_t axis, const Operand& before, const Operand& after,
              const char* mode = "constant");

/// The indices at which a vector of bools is true.
Expr nonzero_indices(const Expr& mask);

/// One more than the largest of an int64 vector, or 0 if it is empty; as a vector of one element.
Expr length_to_hold(const Expr& indices);

/// Combines each slice of `updates` with the row of `x` that the vector `indices` names, in
/// order. `reduction` is ONNX's: "none", "add", "mul", "max" or "min".
Expr scatter_rows(const Expr& x, const Expr& indices, const Expr& updates,
                  const std::string& reduction = "none");

/// For each value, how many of the sorted `bounds` lie before it, as int32. The bounds are the last
/// axis, and their other axes broadcast against the values'. With `counts_equals`, a NaN is last.
Expr places_among(const Expr& bounds, const Expr& values, bool counts_equals);

struct Selection {
  Expr places;  ///< [batch, most], filled up with zeros.
  Expr counts;
};

/// Non-maximum suppression of [batch, items]: takes the best that is open, and closes its rivals.
/// `rivals_of` is given the places as [batch, 1].
Selection select_greedily(const Expr& scores, const Expr& is_open, const Expr& most,
                          const std::function<Expr(const Expr&)>& rivals_of);

/// The nearest whole number to a float that is not negative. Unlike ONNX's Round, halves go up.
Expr round_half_up(const Expr& x);

}  // namespace graftwork::convert
