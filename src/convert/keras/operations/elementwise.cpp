#include <algorithm>
#include <cmath>
#include <numbers>

#include "convert/complex.h"
#include "convert/control_flow.h"
#include "convert/keras/images.h"
#include "convert/keras/operations/operation.h"

namespace graftwork::keras {
namespace {

using X = const Expr&;
using Unary = std::function<Expr(X)>;
using Binary = std::function<Expr(X, X)>;

/// What an operation does with its operands' types.
enum class As : uint8_t { Given, Floats, Bools };

Expr taken_as(X x, As how) {
  if (how == As::Bools) {
    return cast(x, DType::Bool);
  }
  return how == As::Floats ? as_floats(x) : x;
}

Rule unary(std::string_view classes, As how, const Unary& formula) {
  return operation(
      classes, [=](const Operation& call) { return formula(taken_as(call.tensor(0, "x"), how)); });
}

Exprs two_operands(const Operation& call) { return call.promoted({"x1 x self", "x2 y b other"}); }

/// For an operation whose second operand is named x.
Rule binary_of(std::string_view classes, const char* first, const char* type) {
  return operation(classes, [=](const Operation& call) {
    const Exprs both = call.promoted({first, "x2 x"});
    const Expr x = as_floats(both[1]);
    return cast(tensorflow(type, {as_floats(both[0]), x}), x.dtype());
  });
}

Rule binary(std::string_view classes, As how, const Binary& formula) {
  return operation(classes, [=](const Operation& call) {
    const Exprs both = two_operands(call);
    return formula(taken_as(both[0], how), taken_as(both[1], how));
  });
}

Expr greatest_common_divisor(X a, X b) {
  const Expr zeros = (as_int64(a) + as_int64(b)) * 0;
  const Exprs last = convert::make_while(
      {op("Abs", {as_int64(a)}) + zeros, op("Abs", {as_int64(b)}) + zeros},
      [](const Exprs& pair) { return reduce_any(as_vector(pair[1] > 0), {0}, false); },
      [](const Exprs& pair) -> Exprs {
        return {where(pair[1] > 0, pair[1], pair[0]), op("Mod", {pair[0], maximum(pair[1], 1)})};
      });
  return cast(last.front(), a.dtype());
}

// These are TensorFlow's operator of that name.
Rule unary(std::string_view classes, As how, const char* type) {
  return unary(classes, how, [=](X x) { return tensorflow(type, {x}); });
}

Rule binary(std::string_view classes, As how, const char* type) {
  return binary(classes, how, [=](X x, X y) { return tensorflow(type, {x, y}); });
}

Expr absolute(X x) { return op("Abs", {x}); }
Expr is_nan(X x) { return !equal(x, x); }
Expr sign_bit(X x) { return (x < 0) | (1 / x < 0); }

Expr log_of_added_powers(X x, X y) {
  return where(equal(x, y), x + std::numbers::ln2,
               maximum(x, y) + tensorflow("Log1p", {op("Exp", {-absolute(x - y)})}));
}

Expr are_close(const Operation& call) {
  const Exprs both = two_operands(call);
  const Expr x = as_floats(both[0]);
  const Expr y = as_floats(both[1]);
  const auto tolerance = [&](size_t place, const char* name, double usual) {
    const Expr given = call.optional(place, name, x.dtype());
    return given.is_given() ? given : x.like(usual);
  };
  const Expr is_near =
      absolute(x - y) <= tolerance(3, "atol", 1e-8) + tolerance(2, "rtol", 1e-5) * absolute(y);
  const Expr is_close = equal(x, y) | (is_near & (absolute(y) < HUGE_VAL));
  return call.flag("equal_nan") ? is_close | (is_nan(x) & is_nan(y)) : is_close;
}

Outputs choose_by_condition(const Operation& call) {
  if (call.is_from_tensorflow() && call.argument(1, "x").literal.is_null()) {
    return tensorflow("Where", {call.tensor(0, "condition")});
  }
  const Exprs choices = call.promoted({"x1 x", "x2 y"}, 1);
  return where(cast(call.tensor(0, "condition"), DType::Bool), choices[0], choices[1]);
}

Outputs choose_first_true(const Operation& call) {
  const Exprs conditions = call.items(0, "condlist");
  const Exprs choices = call.items(1, "choicelist");
  Expr result = call.optional(2, "default", choices[0].dtype());
  result = result.is_given() ? result : choices[0].like(0);
  for (size_t index = conditions.size(); index-- > 0;) {
    result = where(conditions[index], choices.at(index), result);
  }
  return result;
}

Outputs clipped(const Operation& call) {
  const Exprs all = call.promoted({"x", "x_min clip_value_min", "x_max clip_value_max"});
  return maximum(minimum(all[0], all[2]), all[1]);
}

Outputs rounded(const Operation& call) {
  const Expr x = call.tensor();
  const double factor = std::pow(10.0, static_cast<double>(call.integer("decimals", 0)));
  if (factor == 1 || (factor > 1 && !x.is_float())) {
    return tensorflow("Round", {x});
  }
  return cast(op("Round", {as_floats(x) * factor}) / factor, x.dtype());
}

Outputs without_nan(const Operation& call) {
  const Expr x = call.tensor();
  const double largest = largest_value(x.dtype());
  return !x.is_float() ? x
                       : where(is_nan(x), call.real("nan", 0),
                               where(equal(x, HUGE_VAL), call.real("posinf", largest),
                                     where(equal(x, -HUGE_VAL), call.real("neginf", -largest), x)));
}

Outputs as_type(const Operation& call) {
  const Expr x = call.tensor();
  if (call.flag("sparse") || call.flag("ragged")) {
    throw unsupported("it makes a sparse or a ragged tensor");
  }
  if (const std::string& name = call.setting("dtype").text(); name.starts_with("complex")) {
    return convert::as_complex(
        convert::parts_of(cast(x, name == "complex64" ? DType::Float32 : DType::Float64)));
  }
  return converted(x, call.dtype("dtype", x.dtype()));
}

Outputs saturated(const Operation& call) {
  const DType dtype = call.dtype("dtype", DType::Float32);
  const Expr x = call.floats();
  const double largest = largest_value(dtype);
  return is_integer(dtype)
             ? as_pixels(cast(op("Sign", {x}) * op("Floor", {absolute(x)}), DType::Float64), dtype)
             : converted(clip(x, -largest, largest), dtype);
}

Rules of_one_operand() {
  using enum As;
  constexpr double kDegree = std::numbers::pi / 180;
  return {
      unary("ops.Arccos tf.math.acos", Floats, "Acos"),
      unary("ops.Arccosh tf.math.acosh", Floats, "Acosh"),
      unary("ops.Arcsin tf.math.asin", Floats, "Asin"),
      unary("ops.Arcsinh tf.math.asinh", Floats, "Asinh"),
      unary("ops.Arctan tf.math.atan", Floats, "Atan"),
      unary("ops.Arctanh tf.math.atanh", Floats, "Atanh"),
      unary("ops.BitwiseInvert ops.BitwiseNot tf.bitwise.invert", Given, "Invert"),
      unary("ops.Cbrt", Floats, [](X x) { return op("Sign", {x}) * power(absolute(x), 1.0 / 3); }),
      unary("ops.Ceil tf.math.ceil", Floats, "Ceil"),
      unary("ops.Copy ops.StopGradient tf.identity tf.stop_gradient", Given, "Identity"),
      unary("ops.Cos tf.math.cos", Floats, "Cos"),
      unary("ops.Cosh tf.math.cosh", Floats, "Cosh"),
      unary("ops.Deg2rad", Floats, [](X x) { return x * kDegree; }),
      unary("ops.Erf tf.math.erf", Floats, "Erf"),
      unary("ops.Erfc tf.math.erfc", Floats, "Erfc"),
      unary("ops.Exp tf.math.exp", Floats, "Exp"),
      unary("ops.Exp2", Floats, [](X x) { return power(2, x); }),
      unary("ops.Expm1 tf.math.expm1", Floats, "Expm1"),
      unary("ops.Fabs", Floats, "Abs"),
      unary("ops.Floor tf.math.floor", Floats, "Floor"),
      unary("ops.I0 tf.math.bessel_i0", Floats, "BesselI0"),
      unary("tf.math.bessel_i0e", Floats, "BesselI0e"),
      unary("tf.math.bessel_i1", Floats, "BesselI1"),
      unary("tf.math.bessel_i1e", Floats, "BesselI1e"),
      unary("ops.Erfinv tf.math.erfinv", Floats, "Erfinv"),
      unary("tf.math.erfcinv", Floats,
            [](X x) { return tensorflow("Ndtri", {x * 0.5}) / -std::numbers::sqrt2; }),
      unary("tf.math.ndtri", Floats, "Ndtri"),
      unary("ops.Isfinite tf.math.is_finite", Floats, "IsFinite"),
      unary("ops.Isinf tf.math.is_inf", Floats, "IsInf"),
      unary("ops.Isnan tf.math.is_nan", Floats, "IsNan"),
      unary("ops.Isneginf", Floats, [](X x) { return equal(x, -HUGE_VAL); }),
      unary("ops.Isposinf", Floats, [](X x) { return equal(x, HUGE_VAL); }),
      unary("ops.Isreal", Bools, "OnesLike"),
      unary("ops.Log tf.math.log", Floats, "Log"),
      unary("ops.Log10", Floats, [](X x) { return op("Log", {x}) / std::numbers::ln10; }),
      unary("ops.Log1p tf.math.log1p", Floats, "Log1p"),
      unary("ops.Log2", Floats, [](X x) { return op("Log", {x}) / std::numbers::ln2; }),
      unary("ops.Lgamma tf.math.lgamma", Floats, "Lgamma"),
      unary("ops.LogicalNot tf.math.logical_not", Bools, "LogicalNot"),
      unary("ops.Negative tf.math.negative", Given, "Neg"),
      unary("ops.Rad2deg", Floats, [](X x) { return x / kDegree; }),
      unary("ops.Reciprocal tf.math.reciprocal", Floats, "Reciprocal"),
      unary("ops.Rsqrt tf.math.rsqrt", Floats, "Rsqrt"),
      unary("ops.Sign tf.math.sign", Given, "Sign"),
      unary("ops.Signbit", Floats, sign_bit),
      unary("ops.Sin tf.math.sin", Floats, "Sin"),
      unary("ops.Sinc", Floats,
            [](X x) {
              return where(equal(x, 0), 1,
                           op("Sin", {x * std::numbers::pi}) / (x * std::numbers::pi));
            }),
      unary("ops.Sinh tf.math.sinh", Floats, "Sinh"),
      unary("ops.Sqrt tf.math.sqrt", Floats, "Sqrt"),
      unary("ops.Square tf.math.square", Given, "Square"),
      unary("ops.Tan tf.math.tan", Floats, "Tan"),
      unary("ops.Trunc", Given, [](X x) { return tensorflow("TruncateDiv", {x, x.like(1)}); }),
      unary("tf.math.reciprocal_no_nan", Floats,
            [](X x) { return tensorflow("DivNoNan", {x.like(1), x}); }),
      operation("tf.compat.v1.nn.crelu tf.nn.crelu",
                [](const Operation& call) {
                  return op("Relu",
                            {concat({call.floats(), -call.floats()}, call.integer("axis", -1))});
                }),
      operation("ops.Array ops.Cast ops.ConvertToTensor tf.cast tf.convert_to_tensor", as_type),
      operation("ops.Clip tf.clip_by_value", clipped),
      operation("ops.NanToNum", without_nan),
      operation("ops.Round tf.math.rint tf.math.round", rounded),
      operation("ops.SaturateCast tf.dtypes.saturate_cast", saturated),
  };
}

Rules of_two_operands() {
  using enum As;
  return {
      binary("ops.Add tf.__operators__.add tf.math.add", Given, "Add"),
      binary_of("ops.Arctan2 tf.math.atan2", "x1 y", "Atan2"),
      binary("ops.BitwiseAnd tf.bitwise.bitwise_and", Given, "BitwiseAnd"),
      binary("ops.BitwiseLeftShift ops.LeftShift tf.bitwise.left_shift", Given, "LeftShift"),
      binary("ops.BitwiseOr tf.bitwise.bitwise_or", Given, "BitwiseOr"),
      binary("ops.BitwiseRightShift ops.RightShift tf.bitwise.right_shift", Given, "RightShift"),
      binary("ops.BitwiseXor tf.bitwise.bitwise_xor", Given, "BitwiseXor"),
      binary("ops.Copysign", Floats,
             [](X x, X y) { return absolute(x) * (1 - 2 * cast(sign_bit(y), x.dtype())); }),
      binary("ops.Divide ops.TrueDivide tf.math.divide tf.math.truediv tf.realdiv", Floats, "Div"),
      binary("ops.DivideNoNan tf.math.divide_no_nan", Floats, "DivNoNan"),
      binary("ops.Equal tf.__operators__.eq tf.math.equal", Given, "Equal"),
      binary("ops.FloatPower", Floats, "Pow"),
      binary("ops.FloorDivide tf.compat.v1.floor_div tf.math.floordiv", Given, "FloorDiv"),
      binary("ops.Fmax", Given, [](X x, X y) { return where(is_nan(y) | (x > y), x, y); }),
      binary("ops.Fmin", Given, [](X x, X y) { return where(is_nan(y) | (x < y), x, y); }),
      binary("ops.Fmod", Given, "TruncateMod"),
      binary_of("ops.Gammainc tf.math.igamma", "x1 a", "Igamma"),
      binary("ops.Gcd", Given, greatest_common_divisor),
      binary(
          "ops.Lcm", Given,
          [](X a, X b) { return op("Abs", {a / maximum(greatest_common_divisor(a, b), 1) * b}); }),
      binary("ops.Greater tf.math.greater", Given, "Greater"),
      binary("ops.GreaterEqual tf.math.greater_equal", Given, "GreaterEqual"),
      binary("ops.Heaviside", Floats,
             [](X x, X y) { return where(equal(x, 0), y, cast(x > 0, x.dtype())); }),
      binary("ops.Hypot", Floats,
             [](X x, X y) {
               const Expr wide = cast(x, DType::Float64);
               return cast(op("Sqrt", {wide * wide + power(cast(y, DType::Float64), 2)}),
                           x.dtype());
             }),
      binary("ops.Ldexp", Floats, [](X x, X y) { return x * power(2, y); }),
      binary("ops.Less tf.math.less", Given, "Less"),
      binary("ops.LessEqual tf.math.less_equal", Given, "LessEqual"),
      binary("ops.Logaddexp", Floats, log_of_added_powers),
      binary("ops.Logaddexp2", Floats,
             [](X x, X y) {
               return log_of_added_powers(x * std::numbers::ln2, y * std::numbers::ln2) /
                      std::numbers::ln2;
             }),
      binary("ops.LogicalAnd tf.math.logical_and", Bools, "LogicalAnd"),
      binary("ops.LogicalOr tf.math.logical_or", Bools, "LogicalOr"),
      binary("ops.LogicalXor tf.math.logical_xor", Bools, "NotEqual"),
      binary("ops.Maximum tf.math.maximum", Given, "Maximum"),
      binary("ops.Minimum tf.math.minimum", Given, "Minimum"),
      binary("ops.Mod tf.math.floormod", Given, "FloorMod"),
      binary("ops.Multiply tf.math.multiply", Given, "Mul"),
      binary("ops.NotEqual tf.__operators__.ne tf.math.not_equal", Given, "NotEqual"),
      binary("ops.Power tf.math.pow", Given, "Pow"),
      binary("ops.Subtract tf.math.subtract", Given, "Sub"),
      binary("tf.math.multiply_no_nan", Floats, "MulNoNan"),
      binary("tf.math.squared_difference", Given, "SquaredDifference"),
      binary("tf.math.xdivy", Floats, "Xdivy"),
      binary("tf.math.xlogy", Floats, "Xlogy"),
      operation("ops.AllClose",
                [](const Operation& call) {
                  return !reduce_any(as_vector(!are_close(call)), {0}, false);
                }),
      operation("ops.Isclose", are_close),
      operation("ops.Select", choose_first_true),
      operation("ops.Where tf.where", choose_by_condition),
      operation("tf.math.add_n",
                [](const Operation& call) { return tensorflow("AddN", call.items()); }),
      operation("tf.nn.bias_add",
                [](const Operation& call) {
                  return tensorflow("BiasAdd", call.promoted({"value", "bias"}),
                                    {{"data_format", call.has_channels_first() ? "NCHW" : "NHWC"}});
                }),
  };
}

}  // namespace

Rules elementwise_operations() {
  Rules all = of_one_operand();
  std::ranges::move(of_two_operands(), std::back_inserter(all));
  return all;
}

}  // namespace graftwork::keras
