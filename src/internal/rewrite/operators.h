#pragma once

#include "internal/rewrite/builder.h"

// The operator vocabulary. Each function adds its nodes at once, in the form that the builder's
// opset has, and throws if there is none. One that would change nothing returns its input.
// indexing.h and layers.h go on from here.
namespace graftwork::rewrite {

/// A tensor, or a number that takes the type of the other operand.
struct Operand {
  Operand(Expr tensor) : tensor(tensor) {}
  Operand(double number) : number(number) {}

  Expr tensor;
  std::optional<double> number;
};

// Element by element

Expr operator+(const Operand& left, const Operand& right);
Expr operator-(const Operand& left, const Operand& right);
Expr operator*(const Operand& left, const Operand& right);
Expr operator/(const Operand& left, const Operand& right);  ///< Integers round towards zero.
Expr operator-(const Expr& x);
Expr operator<(const Operand& left, const Operand& right);
Expr operator>(const Operand& left, const Operand& right);
Expr operator<=(const Operand& left, const Operand& right);
Expr operator>=(const Operand& left, const Operand& right);
Expr operator&(const Operand& left, const Operand& right);  ///< Of bools, as are the next two.
Expr operator|(const Operand& left, const Operand& right);
Expr operator!(const Expr& x);
Expr equal(const Operand& left, const Operand& right);
Expr power(const Operand& base, const Operand& exponent);
Expr maximum(const Operand& left, const Operand& right);
Expr minimum(const Operand& left, const Operand& right);
Expr where(const Expr& condition, const Operand& then, const Operand& otherwise);
Expr clip(const Expr& x, double low, double high);
Expr cast(const Expr& x, DType dtype);
Expr as_int64(const Expr& x);
Expr as_float64(const Expr& x);

// Sums

Expr matmul(const Expr& left, const Expr& right);

/// Squeeze, Unsqueeze or a reduction, with its axes as an input or an attribute.
Expr op_on_axes(const std::string& type, const Expr& x, Integers axes, Attributes attributes = {});

/// `type` is such as "ReduceSum". With no axes it does nothing.
Expr reduce(const std::string& type, const Expr& x, const Integers& axes, bool keeps_axes = false);

// Shapes and sizes are int64 vectors; a list of int32 is cast.

Expr shape_of(const Expr& x);
Expr size_of(const Expr& x, int64_t axis);  ///< Of one element; a constant if the size is fixed.
Expr sizes_of(const Expr& x, int64_t first_axis, int64_t end_axis = INT64_MAX);
Exprs each_size_of(const Expr& x, int64_t first_axis, int64_t end_axis);  ///< As `size_of`.

/// 0, 1, 2 and so on below `count`, which has one element; as int64.
Expr iota(const Expr& count);

// Moving elements

/// What a 0 in the shape of a `reshape` means. A -1 takes what is left.
enum class Zero : uint8_t { IsSize, KeepsSize };

Expr reshape(const Expr& x, const Expr& shape, Zero zero = Zero::IsSize);
Expr reshape(const Expr& x, const Integers& shape, Zero zero = Zero::IsSize);
Expr as_vector(const Expr& x);
Expr as_scalar(const Expr& x);
Expr unsqueeze(const Expr& x, const Integers& axes);
Expr squeeze(const Expr& x, const Integers& axes);
Expr expand(const Expr& x, const Expr& shape);

Expr transpose(const Expr& x, const Integers& permutation);
Expr move_axis(const Expr& x, int64_t from, int64_t to);
Expr swap_last_axes(const Expr& x);
Expr channels_first(const Expr& x, int64_t rank);  ///< The rank of `x` need not be known.
Expr channels_last(const Expr& x, int64_t rank);

Expr concat(const Exprs& parts, int64_t axis = 0);
Exprs split(const Expr& x, int64_t axis, size_t count);  ///< Into equal parts.
Exprs split_sizes(const Expr& x, int64_t axis, const Integers& sizes);

/// ONNX's bounds of a slice along one axis. Each is an int64 vector of one element.
struct AxisSlice {
  int64_t axis = 0;
  Expr start;
  Expr end;
  Expr step;
};

Expr slice(const Expr& x, const std::vector<AxisSlice>& slices);
Expr slice(const Expr& x, int64_t axis, int64_t start, int64_t end = INT64_MAX, int64_t step = 1);
Expr flip(const Expr& x, const Integers& axes);
Expr gather(const Expr& x, const Expr& indices, int64_t axis = 0);
Expr take(const Expr& x, int64_t index, int64_t axis = 0);  ///< The axis goes.

}  // namespace graftwork::rewrite
