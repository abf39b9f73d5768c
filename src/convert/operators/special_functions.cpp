#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "convert/control_flow.h"
#include "convert/exact_tails.h"
#include "convert/rules.h"
#include "convert/spectra.h"

// All in float64. The gamma functions use Stirling's series: their recurrence brings the argument
// to where that is accurate, and their reflection serves those below one half.
namespace graftwork::convert {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kLogOfPi = 1.1447298858494002;
constexpr double kHalfLogOfTwoPi = 0.9189385332046727;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kShift = 10;

// From the Bernoulli numbers, the highest power first.
using Series = std::array<double, 6>;
constexpr Series kLogGammaSeries = {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                                    1.0 / 1260,      -1.0 / 360, 1.0 / 12};
constexpr Series kDigammaSeries = {-691.0 / 32760, 1.0 / 132,  -1.0 / 240,
                                   1.0 / 252,      -1.0 / 120, 1.0 / 12};

Expr is_whole(const Expr& x) { return equal(x, op("Floor", {x})); }
Expr is_any(const Expr& flags) { return reduce("ReduceSum", as_vector(as_int64(flags)), {0}) > 0; }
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
      : x(as_float64(given)), is_reflected(x < 0.5), fraction(x - op("Round", {x})) {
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

Expr digamma(const Expr& x) {
  const Argument argument(x);
  const Expr& z = argument.shifted;
  const Expr inverse_square = 1 / (z * z);
  const Expr stirling =
      log_of(z) - 0.5 / z - polynomial(kDigammaSeries, inverse_square) * inverse_square;
  const Expr direct = stirling - reduce("ReduceSum", 1 / argument.passed, {-1});
  // ONNX Runtime has no cosine in float64.
  const Expr cotangent =
      sine_of_half_turns(0.5 - argument.fraction) / sine_of_half_turns(argument.fraction);
  const Expr reflected = where(equal(argument.fraction, 0), kNan, direct - kPi * cotangent);
  return where(argument.is_reflected, reflected, direct);
}

/// `ratio` gives term n over the one before, from n = 1 on. The terms are positive.
Expr sum_of_series(const Expr& first, const std::function<Expr(const Expr&)>& ratio) {
  return make_while(
      {first, first, first.like(1)},
      [](const Exprs& state) { return is_any(state[0] > state[1] * 1e-17); },
      [&](const Exprs& state) {
        const Expr term = state[0] * ratio(state[2]);
        return Exprs{term, state[1] + term, state[2] + 1};
      })[1];
}

/// The regularized lower incomplete gamma function, by its power series.
Expr incomplete_gamma(const Call& call) {
  const Expr a = as_float64(call[0]);
  // Beyond that the result is 1 to the last digit, and the first terms would underflow.
  const Expr x = minimum(as_float64(call[1]), a + 10 * op("Sqrt", {a}) + 50);
  const Expr first = op("Exp", {a * log_of(x) - x - log_gamma(a + 1)});
  const Expr sum = sum_of_series(first, [&](const Expr& n) { return x / (a + n); });
  return where(equal(x, 0), 0, where(a > 0, minimum(sum, 1), kNan));
}

/// The regularized incomplete beta function, by its series from the end where that falls at once.
Results incomplete_beta(const Call& call) {
  const Expr given = as_float64(call[2]);
  const Expr is_turned =
      given * (as_float64(call[0]) + as_float64(call[1]) + 2) > as_float64(call[0]) + 1;
  const Expr a = as_float64(where(is_turned, call[1], call[0]));
  const Expr b = as_float64(where(is_turned, call[0], call[1]));
  const Expr x = where(is_turned, 1 - given, given);
  const Expr log_beta = log_gamma(a) + log_gamma(b) - log_gamma(a + b);
  const Expr first = op("Exp", {a * log_of(x) + b * log_of(1 - x) - log_beta}) / a;
  const Expr is_defined = (a > 0) & (b > 0);
  const Expr sum = sum_of_series(where(is_defined, first, kNan),
                                 [&](const Expr& n) { return x * (a + b + n - 1) / (a + n); });
  const Expr is_at_an_end = is_defined & (equal(given, 0) | equal(given, 1));
  return where(is_at_an_end, given, where(is_turned, 1 - sum, sum));
}

/// The sum of (q + k) ^ -s: its first terms, and the rest by Euler and Maclaurin's formula.
Expr hurwitz_zeta(const Expr& s, const Expr& q) {
  const Expr first = where(q > -1e6, power(q, -s), kNan);  // Or the loop might not end.
  const Exprs sums = make_while(
      {first, expand(q + 1, shape_of(first)), q.scalar(1)},
      [](const Exprs& state) {
        return (state[2] < kShift) | is_any((state[1] < kShift) & equal(state[0], state[0]));
      },
      [&](const Exprs& state) {
        return Exprs{state[0] + power(state[1], -s), state[1] + 1, state[2] + 1};
      });
  const Expr& z = sums[1];
  Expr corrections = z.like(0);
  for (size_t index = 0; index < kDigammaSeries.size(); ++index) {
    const auto order = static_cast<double>(2 * (kDigammaSeries.size() - index));
    corrections = kDigammaSeries.at(index) +
                  corrections * (s + (order - 1)) * (s + order) / (order * (order + 1) * z * z);
  }
  const Expr scale = power(z, 1 - s);
  const Expr sum =
      sums[0] + where(scale > 0, scale * (1 / (s - 1) + (0.5 + corrections * s / z) / z), 0);
  const Expr is_odd_pole = (q <= 0) & is_whole(q) & !is_whole(s / 2);
  return where(equal(s, 1), HUGE_VAL, where((s < 1) | is_odd_pole, kNan, sum));
}

Results polygamma(const Call& call) {
  const Expr n = as_float64(call[0]);
  const Expr size = op("Exp", {log_gamma(n + 1)}) * hurwitz_zeta(n + 1, as_float64(call[1]));
  return where(equal(n, 0), digamma(call[1]),
               where(is_whole(n), where(is_whole(n / 2), -size, size), kNan));
}

/// Bessel's I of order 0 or 1 over exp |x|: its integral by the midpoint rule, and far out its
/// asymptotic series.
Expr scaled_bessel(const Expr& given, int order) {
  constexpr int64_t kPoints = 32;
  const Expr x = op("Abs", {as_float64(given)});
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
  return order == 0 ? y : y * op("Sign", {as_float64(given)});
}

Rule bessel(int order, bool is_scaled) {
  return [=](const Call& call) {
    const Expr y = scaled_bessel(call[0], order);
    return cast(is_scaled ? y : y * op("Exp", {op("Abs", {as_float64(call[0])})}), call[0].dtype());
  };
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
  const Expr y = as_float64(call[0]);
  return cast(inverse_erf(y, 1 - op("Abs", {y})), call[0].dtype());
}

Results normal_quantile(const Call& call) {
  const Expr p = as_float64(call[0]);
  return cast(inverse_erf(2 * p - 1, 2 * minimum(p, 1 - p)) * std::numbers::sqrt2, call[0].dtype());
}

}  // namespace

Family special_functions() {
  return {"Special functions",
          {{"BesselI0", bessel(0, false)},
           {"BesselI0e", bessel(0, true)},
           {"BesselI1", bessel(1, false)},
           {"BesselI1e", bessel(1, true)},
           {"Betainc", incomplete_beta},
           {"Digamma", [](const Call& call) { return digamma(call[0]); }},
           {"Erfinv", error_function_inverse},
           {"Igamma", incomplete_gamma},
           {"Igammac", [](const Call& call) { return 1 - incomplete_gamma(call); }},
           {"Lgamma", [](const Call& call) { return log_gamma(call[0]); }},
           {"Ndtri", normal_quantile},
           {"Polygamma", polygamma},
           {"Zeta", [](const Call& call) {
              return hurwitz_zeta(as_float64(call[0]), as_float64(call[1]));
            }}}};
}

}  // namespace graftwork::convert
