#include <algorithm>
#include <cmath>
#include <numbers>

#include "convert/rules.h"
#include "internal/formats/tensorflow/nodes.h"

// ONNX cannot read a float's bits, so they are worked out in float64, where each step is exact.
// Every NaN is taken for the usual one.
namespace graftwork::convert {
namespace {

DType unsigned_type(unsigned bits) { return parse_dtype("uint" + std::to_string(bits)); }

struct FloatLayout {
  explicit FloatLayout(DType dtype) {
    const std::map<DType, int> fraction_bits = {
        {DType::BFloat16, 7}, {DType::Float16, 10}, {DType::Float32, 23}, {DType::Float64, 52}};
    if (!fraction_bits.contains(dtype)) {
      throw unsupported("reads or makes the bits of " + name_of(dtype));
    }
    const int bits = static_cast<int>(bits_of(dtype));
    one = std::ldexp(1, fraction_bits.at(dtype));
    bias = std::ldexp(1, bits - fraction_bits.at(dtype) - 2) - 1;
    sign = -std::ldexp(1, bits - 1);
  }

  double one;   ///< The lowest bit of the exponent.
  double bias;  ///< Of the exponent.
  double sign;  ///< Its bit, in a signed integer of the same width.
};

Expr has_sign_bit(const Expr& x) { return (x < 0) | (1 / x < 0); }

/// As a signed integer of the float's width, in an int64.
Expr code_of(const Expr& given) {
  const auto [one, bias, sign] = FloatLayout(given.dtype());
  const Expr x = cast(given, DType::Float64);
  const Expr is_finite = op("Abs", {x}) < HUGE_VAL;
  const Expr size = where(is_finite, op("Abs", {x}), 0);
  const Expr guess = clip(op("Round", {op("Log", {size}) / std::numbers::ln2}), 1 - bias, bias);
  const Expr exponent = where(size < power(2, guess), maximum(guess - 1, 1 - bias), guess);
  const Expr finite =
      as_int64(exponent + (bias - 1)) * one + as_int64(size / power(2, exponent) * one);
  const Expr special = as_int64(!equal(x, x)) * (one / 2) + (2 * bias + 1) * one;
  return where(is_finite, finite, special) + as_int64(has_sign_bit(x)) * sign;
}

Expr float_of(const Expr& unsigned_code, DType dtype) {
  const auto [one, bias, sign] = FloatLayout(dtype);
  const Expr code =
      as_int64(cast(unsigned_code, parse_dtype("int" + std::to_string(bits_of(dtype)))));
  const Expr rest = code - as_int64(code < 0) * sign;
  const Expr field = cast(rest / one, DType::Float64);
  const Expr fraction = cast(op("Mod", {rest, rest.like(one)}), DType::Float64) / one;
  const Expr finite = (fraction + minimum(field, 1)) * power(2, maximum(field, 1) - bias);
  const Expr special = where(fraction > 0, std::nan(""), fraction.like(HUGE_VAL));
  return cast(where(field > 2 * bias, special, finite) * (1 - 2 * cast(code < 0, DType::Float64)),
              dtype);
}

/// A wide integer is a last axis of narrow ones, the lowest bits first.
Expr regrouped(const Expr& x, unsigned old_bits, unsigned new_bits) {
  if (old_bits == new_bits) {
    return x;
  }
  Integers offsets;
  for (unsigned bit = 0; bit < std::max(old_bits, new_bits); bit += std::min(old_bits, new_bits)) {
    offsets.push_back(bit);
  }
  const Expr shifts = cast(x.ints(offsets), DType::UInt64);
  const Expr codes = cast(cast(x, unsigned_type(old_bits)), DType::UInt64);
  if (new_bits < old_bits) {
    return op("BitShift", {unsqueeze(codes, {-1}), shifts}, {{"direction", "RIGHT"}});
  }
  const Expr parts = op("BitShift", {codes, shifts}, {{"direction", "LEFT"}});
  Expr whole = take(parts, 0, -1);
  for (int64_t part = 1; part < std::ssize(offsets); ++part) {
    whole = whole + take(parts, part, -1);
  }
  return whole;
}

/// As Keras's signbit and argmax do.
bool reads_only_the_sign(const Call& call) {
  const auto masks_the_rest = [](const Use& use) {
    const auto mask = use.node->op.type == "BitwiseAnd"
                          ? tf::constant_value(use.node->input(1 - use.slot))
                          : std::nullopt;
    return mask && mask->leading_integers(2) == Integers{INT32_MIN};
  };
  return call[0].dtype() == DType::Float32 && call.dtype("type") == DType::Int32 &&
         !call.node.output(0)->uses().empty() &&
         std::ranges::all_of(call.node.output(0)->uses(), masks_the_rest);
}

Results reinterpret_bits(const Call& call) {
  const Expr& x = call[0];
  const DType target = call.dtype("type");
  if (x.dtype() == target) {
    return x;
  }
  if (reads_only_the_sign(call)) {
    return cast(has_sign_bit(x), target) * INT32_MIN;
  }
  const Expr codes =
      regrouped(is_integer(x.dtype()) ? x : code_of(x), bits_of(x.dtype()), bits_of(target));
  return is_integer(target) ? codes : float_of(codes, target);
}

Results next_after(const Call& call) {
  const Expr& x = call[0];
  const Expr& goal = call[1];
  // From zero, the way is outwards from the zero that has the goal's sign.
  const Expr code =
      where(equal(x, 0), as_int64(goal < 0) * FloatLayout(x.dtype()).sign, code_of(x));
  const Expr is_outwards = op("Xor", {goal > x, code < 0});
  const Expr next = float_of(code + 2 * as_int64(is_outwards) - 1, x.dtype());
  return where((x < goal) | (x > goal), next, where(equal(x, x), goal, x));
}

}  // namespace

Family bit_casts() {
  return {"Bit casts", {{"Bitcast", reinterpret_bits}, {"NextAfter", next_after}}};
}

}  // namespace graftwork::convert
