#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "convert/rules.h"

namespace graftwork::convert {
namespace {

using Unary = Expr (*)(const Expr&);
using Binary = Expr (*)(const Expr&, const Expr&);

Rule of_one(Unary function) {
  return [function](const Call& call) { return function(call[0]); };
}

Rule of_two(Binary function) {
  return [function](const Call& call) { return function(call[0], call[1]); };
}

Rule rounding(const std::string& type) {
  return [type](const Call& call) { return call[0].is_float() ? op(type, {call[0]}) : call[0]; };
}

Expr exp(const Expr& x) { return op("Exp", {x}); }
Expr log(const Expr& x) { return op("Log", {x}); }
Expr abs(const Expr& x) { return op("Abs", {x}); }
Expr sqrt(const Expr& x) { return op("Sqrt", {x}); }
Expr reciprocal(const Expr& x) { return x.is_float() ? op("Reciprocal", {x}) : 1 / x; }
Expr cosine(const Expr& x) { return op("Sin", {std::numbers::pi / 2 - x}); }

// These two keep their precision near 0, which exp(x) - 1 and log(1 + x) do not.
Expr exp_less_one(const Expr& x) { return op("Tanh", {x * 0.5}) * (exp(x) + 1); }

Expr log_of_one_more(const Expr& x) {
  const Expr sum = x + 1;
  return where(equal(sum, 1) | equal(sum, INFINITY), x, log(sum) * (x / (sum - 1)));
}

Expr sinh(const Expr& x) { return (exp_less_one(x) - exp_less_one(-x)) * 0.5; }

Expr inverse_sinh(const Expr& x) {
  const Expr inverse = 1 / abs(x);  // The square of x itself might overflow.
  return op("Sign", {x}) *
         log_of_one_more(abs(x) + abs(x) / (inverse + sqrt(inverse * inverse + 1)));
}

Expr angle(const Expr& y, const Expr& x) {
  const auto is_negative = [](const Expr& each) { return (each < 0) | (reciprocal(each) < 0); };
  const Expr is_flat = equal(y, 0);
  const Expr ratio = where(equal(abs(x), abs(y)), op("Sign", {x}) * op("Sign", {y}), y / x);
  const Expr turn = where(is_negative(y), -std::numbers::pi, y.like(std::numbers::pi));
  return op("Atan", {where(is_flat & !op("IsNaN", {x}), 0, ratio)}) +
         where(is_negative(x), turn, 0);
}

Expr truncated_remainder(const Expr& x, const Expr& y) {
  return x.is_float() ? op("Mod", {x, y}, {{"fmod", 1}}) : x - x / y * y;
}

Expr floored_remainder(const Expr& x, const Expr& y) {
  if (!x.is_float()) {
    return op("Mod", {x, y});
  }
  const Expr rest = truncated_remainder(x, y);
  return where((!equal(rest, 0)) & op("Xor", {rest < 0, y < 0}), rest + y, rest);
}

Expr floored_quotient(const Expr& x, const Expr& y) {
  const Expr quotient = x / y;
  if (x.is_float()) {
    return op("Floor", {quotient});
  }
  return quotient - cast(!equal(floored_remainder(x, y), x - quotient * y), x.dtype());
}

Expr truncated_quotient(const Expr& x, const Expr& y) {
  const Expr quotient = x / y;
  return x.is_float() ? op("Sign", {quotient}) * op("Floor", {abs(quotient)}) : quotient;
}

/// ONNX Runtime raises integers through doubles, which loses digits. This multiplies by squaring.
Expr exact_power(const Expr& x, const Expr& y) {
  if (x.is_float()) {
    return power(x, y);
  }
  int64_t bits = bits_of(y.dtype()) - 1;
  if (y.constant()) {
    const Integers exponents = y.integers();
    bits = exponents.empty()
               ? 1
               : std::bit_width(static_cast<uint64_t>(std::ranges::max(exponents) | 1));
  }
  Expr result = x.like(1);
  Expr square = x;
  Expr rest = y;
  for (int64_t bit = 0; bit < bits; ++bit) {
    result = result * where(equal(op("Mod", {rest, rest.like(2)}), 1), square, 1);
    square = square * square;
    rest = rest / 2;
  }
  return result;
}

Results sum(const Call& call) {
  Expr total = call[0];
  for (size_t slot = 1; slot < call.inputs.size(); ++slot) {
    total = total + call[slot];
  }
  return total;
}

Results add_bias(const Call& call) {
  const bool is_last = call.text("data_format", "NHWC") == "NHWC";
  return call[0] + (is_last ? call[1] : unsqueeze(call[1], axes_between(1, call[0].rank() - 1)));
}

Results convert_type(const Call& call) {
  const DType dtype = call.dtype("DstT");
  if (tf::from_dtype(dtype) != tf::type_in(call.node, "DstT") ||
      kind_of(dtype) == DTypeKind::Complex || bits_of(dtype) < 8) {
    throw unsupported("casts to " + tf::name_of(tf::type_in(call.node, "DstT")));
  }
  if (call.flag("Truncate") && call[0].is_float() && kind_of(dtype) == DTypeKind::Float &&
      bits_of(dtype) < bits_of(call[0].dtype())) {
    throw unsupported("truncates a float, where ONNX rounds");
  }
  return cast(call[0], dtype);
}

Expr inverted(const Expr& x) {
  return (kind_of(x.dtype()) == DTypeKind::Signed ? x.like(-1) : cast(x.scalar(-1), x.dtype())) - x;
}

/// TensorFlow clamps the distance to the width of the type.
Expr shifted(const Expr& x, const Expr& distance, const char* direction) {
  const Expr clamped = minimum(maximum(distance, 0), bits_of(x.dtype()) - 1.0);
  return cast(op("BitShift", {cast(x, DType::UInt64), cast(clamped, DType::UInt64)},
                 {{"direction", direction}}),
              x.dtype());
}

Expr shifted_right(const Expr& x, const Expr& distance) {
  if (kind_of(x.dtype()) != DTypeKind::Signed) {
    return shifted(x, distance, "RIGHT");
  }
  return where(x < 0, inverted(shifted(inverted(x), distance, "RIGHT")),
               shifted(x, distance, "RIGHT"));
}

}  // namespace

Family arithmetic() {
  using X = const Expr&;
  return {
      "Arithmetic",
      {
          {"Abs", same_as("Abs")},
          {"AccumulateNV2", sum},
          {"Acos", same_as("Acos")},
          {"Acosh", same_or("Acosh", [](X x) { return log(x + sqrt(x - 1) * sqrt(x + 1)); })},
          {"Add", same_as("Add")},
          {"AddN", sum},
          {"AddV2", same_as("Add")},
          {"Asin", same_as("Asin")},
          {"Asinh", same_or("Asinh", inverse_sinh)},
          {"Atan", same_as("Atan")},
          {"Atan2", of_two(angle)},
          {"Atanh",
           same_or("Atanh", [](X x) { return (log_of_one_more(x) - log_of_one_more(-x)) * 0.5; })},
          {"BiasAdd", add_bias},
          {"BiasAddV1", add_bias},
          {"BitwiseAnd", same_as("BitwiseAnd")},
          {"BitwiseOr", same_as("BitwiseOr")},
          {"BitwiseXor", same_as("BitwiseXor")},
          {"Cast", convert_type},
          {"Ceil", rounding("Ceil")},
          {"ClipByValue",
           [](const Call& call) { return maximum(minimum(call[0], call[2]), call[1]); }},
          {"Cos", same_or("Cos", cosine)},
          {"Cosh", same_or("Cosh", [](X x) { return (exp(x) + exp(-x)) * 0.5; })},
          {"Div", same_as("Div")},
          {"DivNoNan", of_two([](X x, X y) { return where(equal(y, 0), 0, x / y); })},
          {"Erf", same_as("Erf")},
          {"Erfc", of_one([](X x) { return 1 - op("Erf", {x}); })},
          {"Exp", same_as("Exp")},
          {"Expm1", of_one(exp_less_one)},
          {"Floor", rounding("Floor")},
          {"FloorDiv", of_two(floored_quotient)},
          {"FloorMod", of_two(floored_remainder)},
          {"Inv", of_one(reciprocal)},
          {"Invert", of_one(inverted)},
          {"LeftShift", of_two([](X x, X y) { return shifted(x, y, "LEFT"); })},
          {"Log", same_as("Log")},
          {"Log1p", of_one(log_of_one_more)},
          {"Maximum", same_as("Max")},
          {"Minimum", same_as("Min")},
          {"Mod", of_two(truncated_remainder)},
          {"Mul", same_as("Mul")},
          {"MulNoNan", of_two([](X x, X y) { return where(equal(y, 0), 0, x * y); })},
          {"Neg", same_as("Neg")},
          {"Pow", of_two(exact_power)},
          {"RealDiv", same_as("Div")},
          {"Reciprocal", of_one(reciprocal)},
          {"RightShift", of_two(shifted_right)},
          {"Rint", rounding("Round")},
          {"Round", rounding("Round")},
          {"Rsqrt", of_one([](X x) { return reciprocal(sqrt(x)); })},
          {"Sign", same_as("Sign")},
          {"Sin", same_as("Sin")},
          {"Sinh", same_or("Sinh", sinh)},
          {"Sqrt", same_as("Sqrt")},
          {"Square", of_one([](X x) { return x * x; })},
          {"SquaredDifference", of_two([](X x, X y) {
             const Expr gap = x - y;
             return gap * gap;
           })},
          {"Sub", same_as("Sub")},
          {"Tan", same_or("Tan", [](X x) { return op("Sin", {x}) / cosine(x); })},
          {"TruncateDiv", of_two(truncated_quotient)},
          {"TruncateMod", of_two(truncated_remainder)},
          {"Xdivy", of_two([](X x, X y) { return where(equal(x, 0), 0, x / y); })},
          {"Xlog1py",
           of_two([](X x, X y) { return where(equal(x, 0), 0, x * log_of_one_more(y)); })},
          {"Xlogy", of_two([](X x, X y) { return where(equal(x, 0), 0, x * log(y)); })},
      }};
}

}  // namespace graftwork::convert
