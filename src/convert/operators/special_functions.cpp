#include <array>
#include <cmath>
#include <numbers>

#include "convert/control_flow.h"
#include "convert/rules.h"
#include "convert/spectra.h"

// All in float64. The gamma functions use Stirling's series: their recurrence brings the argument
// to where that is accurate, and their reflection serves those below one half.
namespace graftwork::convert {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kLogOfPi = 1.1447298858494002;
constexpr double kHalfLogOfTwoPi = 0.9189385332046727;
constexpr int64_t kShift = 10;

// From the Bernoulli numbers, the highest power first.
using Series = std::array<double, 6>;
constexpr Series kLogGammaSeries = {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                                    1.0 / 1260,      -1.0 / 360, 1.0 / 12};
constexpr Series kDigammaSeries = {-691.0 / 32760, 1.0 / 132,  -1.0 / 240,
                                   1.0 / 252,      -1.0 / 120, 1.0 / 12};

Expr log_of(const Expr& x) { return op("Log", {x}); }
Expr sine_of_half_turns(const Expr& x) { return op("Sin", {x * kPi}); }

Expr polynomial(const Series& coefficients, const Expr& x) {
  Expr sum = x.like(coefficients.front());
  for (const double coefficient : std::span(coefficients).subspan(1)) {
    sum = sum * x + coefficient;
  }
  return sum;
}

struct Argument {
  Expr x;
  Expr is_reflected;
  Expr fraction;  ///< The distance from the nearest whole number, with its sign.
  Expr passed;    ///< The arguments that the recurrence passes, along a new last axis.
  Expr shifted;

  explicit Argument(const Expr& given)
      : x(cast(given, DType::Float64)), is_reflected(x < 0.5), fraction(x - op("Round", {x})) {
    const Expr start = where(is_reflected, 1 - x, x);
    passed = unsqueeze(start, {-1}) + cast(iota(x.scalar(kShift)), DType::Float64);
    shifted = start + kShift;
  }
};

Expr log_gamma(const Expr& x) {
  const Argument argument(x);
  const Expr& z = argument.shifted;
  const Expr stirling =
      (z - 0.5) * log_of(z) - z + kHalfLogOfTwoPi + polynomial(kLogGammaSeries, 1 / (z * z)) / z;
  const Expr direct = stirling - reduce("ReduceSum", log_of(argument.passed), {-1});
  const Expr sine = op("Abs", {sine_of_half_turns(argument.fraction)});
  const Expr result = where(argument.is_reflected, kLogOfPi - log_of(sine) - direct, direct);
  return where(equal(z, HUGE_VAL), HUGE_VAL, result);
}

Results digamma(const Call& call) {
  const Argument argument(call[0]);
  const Expr& z = argument.shifted;
  const Expr inverse_square = 1 / (z * z);
  const Expr stirling =
      log_of(z) - 0.5 / z - polynomial(kDigammaSeries, inverse_square) * inverse_square;
  const Expr direct = stirling - reduce("ReduceSum", 1 / argument.passed, {-1});
  // ONNX Runtime has no cosine in float64.
  const Expr cotangent =
      sine_of_half_turns(0.5 - argument.fraction) / sine_of_half_turns(argument.fraction);
  const Expr reflected = where(equal(argument.fraction, 0),
                               std::numeric_limits<double>::quiet_NaN(), direct - kPi * cotangent);
  return where(argument.is_reflected, reflected, direct);
}

/// The regularized lower incomplete gamma function, by its power series.
Expr incomplete_gamma(const Call& call) {
  const Expr a = cast(call[0], DType::Float64);
  // Beyond that the result is 1 to the last digit, and the first terms would underflow.
  const Expr x = minimum(cast(call[1], DType::Float64), a + 10 * op("Sqrt", {a}) + 50);
  const Expr first = op("Exp", {a * log_of(x) - x - log_gamma(a + 1)});
  const auto still_counts = [](const Exprs& state) {
    return reduce("ReduceSum", as_vector(as_int64(state[0] > state[1] * 1e-17)), {0}) > 0;
  };
  const auto add_term = [&](const Exprs& state) {
    const Expr term = state[0] * x / state[2];
    return Exprs{term, state[1] + term, state[2] + 1};
  };
  const Expr sum = make_while({first, first, a + 1}, still_counts, add_term)[1];
  return where(equal(x, 0), 0,
               where(a > 0, minimum(sum, 1), std::numeric_limits<double>::quiet_NaN()));
}

/// Bessel's I of order 0 or 1 over exp |x|: its integral by the midpoint rule, and far out its
/// asymptotic series.
Expr scaled_bessel(const Expr& given, int order) {
  constexpr int64_t kPoints = 32;
  const Expr x = op("Abs", {cast(given, DType::Float64)});
  const Expr cosines =
      take(matrix_of(x, 1, kPoints,
                     [](int64_t /*row*/, int64_t point) {
                       return std::cos(kPi * (static_cast<double>(point) + 0.5) / kPoints);
                     }),
           0);
  const Expr terms = op("Exp", {unsqueeze(x, {-1}) * (cosines - 1)});
  const Expr near = reduce("ReduceMean", order == 0 ? terms : terms * cosines, {-1});
  const double square = 4 * order;
  const Expr far = (1 - (square - 1) / (8 * x) *
                            (1 - (square - 9) / (16 * x) * (1 - (square - 25) / (24 * x)))) /
                   op("Sqrt", {2 * kPi * x});
  const Expr y = where(x < 100, near, far);
  return order == 0 ? y : y * op("Sign", {cast(given, DType::Float64)});
}

Rule bessel(int order, bool is_scaled) {
  return [=](const Call& call) {
    const Expr y = scaled_bessel(call[0], order);
    return cast(is_scaled ? y : y * op("Exp", {op("Abs", {cast(call[0], DType::Float64)})}),
                call[0].dtype());
  };
}

/// erfc(x) exp(x^2) for x > 0, by Chiarella and Reichel's sum.
Expr scaled_erfc(const Expr& x) {
  constexpr double kStep = 0.5;
  const Expr nodes = cast(iota(x.scalar(13)) + 1, x.dtype()) * kStep;
  const Expr sum = reduce(
      "ReduceSum", op("Exp", {-nodes * nodes}) / (unsqueeze(x * x, {-1}) + nodes * nodes), {-1});
  const Expr pole = 2 * op("Exp", {x * x}) / (op("Exp", {x * (2 * kPi / kStep)}) - 1);
  return (1 / x + 2 * x * sum) * (kStep / kPi) - where(x < kPi / kStep, pole, 0);
}

/// The x whose erf is `y`. `tail` is 1 - |y|, which its caller may know more exactly.
Expr inverse_erf(const Expr& y, const Expr& tail) {
  Expr x = op("Sqrt", {-log_of(tail)});  // Newton's method on log erfc descends from here.
  for (int step = 0; step < 6; ++step) {
    const Expr scaled = scaled_erfc(x);
    x = x + (log_of(scaled / tail) - x * x) * scaled / (2 * std::numbers::inv_sqrtpi);
  }
  const Expr small = y * (1 + kPi / 12 * y * y) / (2 * std::numbers::inv_sqrtpi);
  return where(op("Abs", {y}) < 1e-3, small, op("Sign", {y}) * where(equal(tail, 0), HUGE_VAL, x));
}

Results error_function_inverse(const Call& call) {
  const Expr y = cast(call[0], DType::Float64);
  return cast(inverse_erf(y, 1 - op("Abs", {y})), call[0].dtype());
}

Results normal_quantile(const Call& call) {
  const Expr p = cast(call[0], DType::Float64);
  return cast(inverse_erf(2 * p - 1, 2 * minimum(p, 1 - p)) * std::numbers::sqrt2, call[0].dtype());
}

}  // namespace

Family special_functions() {
  return {"Special functions",
          {{"BesselI0", bessel(0, false)},
           {"BesselI0e", bessel(0, true)},
           {"BesselI1", bessel(1, false)},
           {"BesselI1e", bessel(1, true)},
           {"Digamma", digamma},
           {"Erfinv", error_function_inverse},
           {"Igamma", incomplete_gamma},
           {"Igammac", [](const Call& call) { return 1 - incomplete_gamma(call); }},
           {"Lgamma", [](const Call& call) { return log_gamma(call[0]); }},
           {"Ndtri", normal_quantile}}};
}

}  // namespace graftwork::convert
