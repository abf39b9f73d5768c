// Arithmetic and sums. The rest of operators.h is in shapes.cpp.

#include "internal/rewrite/operators.h"

#include <fmt/format.h>

namespace graftwork::rewrite {
namespace {

constexpr int64_t kFirstOpsetThatBroadcasts = 7;
constexpr int64_t kFirstOpsetThatBroadcastsExtremes = 8;
constexpr int64_t kFirstOpsetWithClipInputs = 11;
constexpr int64_t kFirstOpsetWithNegativeAxes = 11;
constexpr int64_t kFirstOpsetWithAxesInput = 13;
constexpr int64_t kFirstOpsetThatInfersOrEqual = 16;
constexpr int64_t kFirstOpsetWithAxesInputForAll = 18;

Exprs as_tensors(const Operand& left, const Operand& right) {
  return {left.number ? right.tensor.like(*left.number) : left.tensor,
          right.number ? left.tensor.like(*right.number) : right.tensor};
}

Expr elementwise(const std::string& type, const Operand& left, const Operand& right,
                 int64_t first_opset = kFirstOpsetThatBroadcasts) {
  const Exprs operands = as_tensors(left, right);
  if (operands[0].builder().opset() < first_opset &&
      partial_shape(operands[0]) != partial_shape(operands[1])) {
    throw unsupported(fmt::format("broadcasts in {}, which needs opset {}", type, first_opset));
  }
  return op(type, operands);
}

/// `type` is "Less" or "Greater".
Expr or_equal(const std::string& type, const Operand& left, const Operand& right) {
  const Exprs operands = as_tensors(left, right);
  if (operands[0].builder().opset() >= kFirstOpsetThatInfersOrEqual) {
    return op(type + "OrEqual", operands);
  }
  const Expr is_beyond = elementwise(type, operands[0], operands[1]);
  return is_beyond | equal(operands[0], operands[1]);
}

}  // namespace

Expr operator+(const Operand& left, const Operand& right) {
  return elementwise("Add", left, right);
}
Expr operator-(const Operand& left, const Operand& right) {
  return elementwise("Sub", left, right);
}
Expr operator*(const Operand& left, const Operand& right) {
  return elementwise("Mul", left, right);
}
Expr operator/(const Operand& left, const Operand& right) {
  return elementwise("Div", left, right);
}
Expr operator-(const Expr& x) { return op("Neg", {x}); }
Expr operator<(const Operand& left, const Operand& right) {
  return elementwise("Less", left, right);
}
Expr operator>(const Operand& left, const Operand& right) {
  return elementwise("Greater", left, right);
}
Expr operator<=(const Operand& left, const Operand& right) { return or_equal("Less", left, right); }
Expr operator>=(const Operand& left, const Operand& right) {
  return or_equal("Greater", left, right);
}
Expr operator&(const Operand& left, const Operand& right) {
  return elementwise("And", left, right);
}
Expr operator|(const Operand& left, const Operand& right) { return elementwise("Or", left, right); }
Expr operator!(const Expr& x) { return op("Not", {x}); }
Expr equal(const Operand& left, const Operand& right) { return elementwise("Equal", left, right); }
Expr power(const Operand& base, const Operand& exponent) {
  return elementwise("Pow", base, exponent);
}

Expr maximum(const Operand& left, const Operand& right) {
  return elementwise("Max", left, right, kFirstOpsetThatBroadcastsExtremes);
}

Expr minimum(const Operand& left, const Operand& right) {
  return elementwise("Min", left, right, kFirstOpsetThatBroadcastsExtremes);
}

Expr where(const Expr& condition, const Operand& then, const Operand& otherwise) {
  const Exprs choices = as_tensors(then, otherwise);
  return op("Where", {condition, choices[0], choices[1]});
}

Expr clip(const Expr& x, double low, double high) {
  if (x.builder().opset() < kFirstOpsetWithClipInputs) {
    return op("Clip", {x}, {{"min", static_cast<float>(low)}, {"max", static_cast<float>(high)}});
  }
  return op("Clip", {x, x.like(low), x.like(high)});
}

Expr cast(const Expr& x, DType dtype) {
  return x.dtype() == dtype ? x : op("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

Expr as_int64(const Expr& x) { return cast(x, DType::Int64); }
Expr as_float64(const Expr& x) { return cast(x, DType::Float64); }

Expr matmul(const Expr& left, const Expr& right) { return op("MatMul", {left, right}); }

Expr op_on_axes(const std::string& type, const Expr& x, Integers axes, Attributes attributes) {
  const int64_t opset = x.builder().opset();
  const bool is_late = type.starts_with("Reduce") && type != "ReduceSum";
  if (opset >= (is_late ? kFirstOpsetWithAxesInputForAll : kFirstOpsetWithAxesInput)) {
    return op(type, {x, x.ints(axes)}, attributes);
  }
  for (int64_t& axis : axes) {
    if (axis < 0 && opset < kFirstOpsetWithNegativeAxes) {
      axis += x.rank() + (type == "Unsqueeze" ? std::ssize(axes) : 0);
    }
  }
  attributes.push_back({"axes", std::move(axes)});
  return op(type, {x}, attributes);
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
  return op_on_axes(type, x, from_front, {{"keepdims", keeps_axes ? 1 : 0}});
}

}  // namespace graftwork::rewrite
