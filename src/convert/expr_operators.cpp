#include <algorithm>

#include "convert/builder.h"

namespace graftwork::convert {
namespace {

constexpr int64_t kFirstOpsetWithZeroSizes = 14;
constexpr int64_t kFirstOpsetWithAxesAsInputs = 18;

Exprs as_tensors(const Operand& left, const Operand& right) {
  return {left.tensor.is_given() ? left.tensor : right.tensor.like(left.number),
          right.tensor.is_given() ? right.tensor : left.tensor.like(right.number)};
}

}  // namespace

Expr operator+(const Operand& left, const Operand& right) {
  return op("Add", as_tensors(left, right));
}
Expr operator-(const Operand& left, const Operand& right) {
  return op("Sub", as_tensors(left, right));
}
Expr operator*(const Operand& left, const Operand& right) {
  return op("Mul", as_tensors(left, right));
}
Expr operator/(const Operand& left, const Operand& right) {
  return op("Div", as_tensors(left, right));
}
Expr operator-(const Expr& x) { return op("Neg", {x}); }
Expr operator<(const Operand& left, const Operand& right) {
  return op("Less", as_tensors(left, right));
}
Expr operator>(const Operand& left, const Operand& right) {
  return op("Greater", as_tensors(left, right));
}
Expr operator<=(const Operand& left, const Operand& right) {
  return op("LessOrEqual", as_tensors(left, right));
}
Expr operator>=(const Operand& left, const Operand& right) {
  return op("GreaterOrEqual", as_tensors(left, right));
}
Expr operator&(const Expr& left, const Expr& right) { return op("And", {left, right}); }
Expr operator|(const Expr& left, const Expr& right) { return op("Or", {left, right}); }
Expr operator!(const Expr& x) { return op("Not", {x}); }
Expr equal(const Operand& left, const Operand& right) {
  return op("Equal", as_tensors(left, right));
}
Expr maximum(const Operand& left, const Operand& right) {
  return op("Max", as_tensors(left, right));
}
Expr minimum(const Operand& left, const Operand& right) {
  return op("Min", as_tensors(left, right));
}

Expr where(const Expr& condition, const Operand& then, const Operand& otherwise) {
  const Exprs choices = as_tensors(then, otherwise);
  return op("Where", {condition, choices[0], choices[1]});
}

Expr cast(const Expr& x, DType dtype) {
  return x.dtype() == dtype ? x : op("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

Expr as_int64(const Expr& x) { return cast(x, DType::Int64); }

Expr shape_of(const Expr& x) { return op("Shape", {x}); }

Expr size_of(const Expr& x, int64_t axis) {
  const std::optional<int64_t> size = x.size(axis);
  return size ? x.ints({*size}) : gather(shape_of(x), x.ints({axis}));
}

Expr sizes_of(const Expr& x, int64_t first_axis, int64_t end_axis) {
  return slice(shape_of(x), 0, first_axis, end_axis);
}

Expr as_vector(const Expr& x) {
  if (x.has_rank() && x.rank() <= 1) {
    return x.rank() == 1 ? x : unsqueeze(x, {0});
  }
  return reshape(x, Integers{-1});
}

Expr as_scalar(const Expr& x) { return x.has_rank() && x.rank() == 0 ? x : reshape(x, Integers()); }

Expr reshape(const Expr& x, const Expr& shape) {
  const Expr sizes = as_vector(as_int64(shape));
  const bool has_zero = sizes.constant() && std::ranges::count(sizes.integers(), 0) != 0;
  const bool can_say_zero = x.builder().opset() >= kFirstOpsetWithZeroSizes;
  if (has_zero && !can_say_zero) {
    return expand(x.like(0), sizes);
  }
  const bool may_have_zero = can_say_zero && (has_zero || !sizes.constant());
  Expr result =
      op("Reshape", {x, sizes}, may_have_zero ? Attributes{{"allowzero", 1}} : Attributes());
  const std::optional<int64_t> rank = sizes.size(0);
  if (!rank) {
    return result;
  }
  Shape known;
  for (int64_t axis = 0; axis < *rank; ++axis) {
    known.push_back(sizes.element(axis).value_or(-1));
  }
  return with_shape(result, known);
}

Expr reshape(const Expr& x, const Integers& shape) { return reshape(x, x.ints(shape)); }

Expr transpose(const Expr& x, const Integers& permutation) {
  if (std::ranges::is_sorted(permutation)) {
    return x;
  }
  return with_shape(op("Transpose", {x}, {{"perm", permutation}}), Shape(permutation.size(), -1));
}

Expr swap_last_axes(const Expr& x) {
  Integers permutation = axes_between(0, x.rank());
  std::swap(permutation[x.axis(-1)], permutation[x.axis(-2)]);
  return transpose(x, permutation);
}

Expr channels_first(const Expr& x, int64_t rank) {
  Integers permutation = axes_between(0, rank);
  std::rotate(permutation.begin() + 1, permutation.end() - 1, permutation.end());
  return transpose(x, permutation);
}

Expr channels_last(const Expr& x, int64_t rank) {
  Integers permutation = axes_between(0, rank);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return transpose(x, permutation);
}

Expr unsqueeze(const Expr& x, const Integers& axes) {
  return axes.empty() ? x : op("Unsqueeze", {x, x.ints(axes)});
}

Expr squeeze(const Expr& x, const Integers& axes) {
  return axes.empty() ? x : op("Squeeze", {x, x.ints(axes)});
}

Expr expand(const Expr& x, const Expr& shape) {
  const Expr sizes = as_vector(as_int64(shape));
  Expr result = op("Expand", {x, sizes});
  const std::optional<int64_t> rank = sizes.size(0);
  if (!rank || !x.has_rank() || x.rank() > *rank) {
    return result;
  }
  Shape known;
  for (int64_t axis = 0; axis < *rank; ++axis) {
    const int64_t size = sizes.element(axis).value_or(-1);
    known.push_back(size == 1 && x.rank() != 0 ? -1 : size);
  }
  return with_shape(result, known);
}

Expr concat(const Exprs& parts, int64_t axis) {
  return parts.size() == 1 ? parts.front() : op("Concat", parts, {{"axis", axis}});
}

Exprs split(const Expr& x, int64_t axis, size_t count) {
  if (count == 1) {
    return {x};
  }
  Attributes attributes = {{"axis", axis}};
  const auto parts = static_cast<int64_t>(count);
  if (const std::optional<int64_t> size = x.size(axis)) {
    return ops("Split", count, {x, x.ints(Integers(count, *size / parts))}, attributes);
  }
  if (x.builder().opset() >= kFirstOpsetWithAxesAsInputs) {
    attributes.push_back({"num_outputs", parts});
  }
  return ops("Split", count, {x}, attributes);
}

Expr slice(const Expr& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return op("Slice", {x, x.ints({start}), x.ints({end}), x.ints({axis}), x.ints({step})});
}

Expr gather(const Expr& x, const Expr& indices, int64_t axis) {
  const bool is_narrow = indices.dtype() != DType::Int32;
  return op("Gather", {x, is_narrow ? as_int64(indices) : indices}, {{"axis", axis}});
}

Expr take(const Expr& x, int64_t index, int64_t axis) { return gather(x, x.scalar(index), axis); }

Expr iota(const Expr& count) {
  return op("Range", {count.scalar(0), as_scalar(as_int64(count)), count.scalar(1)});
}

Expr reduce(const std::string& type, const Expr& x, const Integers& axes, bool keeps_axes) {
  if (axes.empty()) {
    return x;
  }
  // ONNX Runtime passes over a negative axis of an empty tensor.
  Integers from_front = axes;
  for (int64_t& axis : from_front) {
    axis = x.has_rank() ? x.axis(axis) : axis;
  }
  const Attribute keeping = {"keepdims", keeps_axes ? 1 : 0};
  if (type == "ReduceSum" || x.builder().opset() >= kFirstOpsetWithAxesAsInputs) {
    return op(type, {x, x.ints(from_front)}, {keeping});
  }
  return op(type, {x}, {keeping, {"axes", from_front}});
}

}  // namespace graftwork::convert
