#include "surgery/casting/range.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace graftwork::casting {
namespace {

// The model is taken to be finite in float32.
constexpr double kLargestFloat32 = std::numeric_limits<float>::max();
constexpr double kSmallestFloat32 = std::numeric_limits<float>::denorm_min();

// Stands for any degree, as an exponential's.
constexpr double kHighestDegree = 16;

// The nominal magnitude of a normalized activation, which leaves room for a large gain.
constexpr double kNormalized = 16;

constexpr double kOpen = 0x1p24;

Range with_degree(Range range, double degree) {
  range.degree = std::clamp(degree, -kHighestDegree, kHighestDegree);
  return range;
}

/// All but the bounds of something that is computed from both.
Range combined(const Range& left, const Range& right) {
  if (left.is_constant() != right.is_constant()) {
    Range result = left.is_constant() ? right : left;
    const Range& constant = left.is_constant() ? left : right;
    result.is_open = result.is_open && !constant.may_overflow();
    return with_degree(result, result.degree == 0 ? constant.degree : result.degree);
  }
  const auto is_open_or_fits = [](const Range& range) {
    return range.is_open || !range.may_overflow();
  };
  constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;
  return {.degree = std::max(left.degree, right.degree),
          .origin = left.origin == right.origin ? left.origin
                                                : (left.origin * kMixer + right.origin) * kMixer,
          .is_statistic = left.is_statistic && right.is_statistic,
          .is_unknown_integer = left.is_unknown_integer && right.is_unknown_integer,
          .is_open =
              (left.is_open || right.is_open) && is_open_or_fits(left) && is_open_or_fits(right)};
}

bool is_activation(const Range& range) { return range.degree > 0 && !range.is_constant(); }

Range interval_product(const Range& left, const Range& right) {
  const auto [low, high] = std::minmax(
      {left.low * right.low, left.low * right.high, left.high * right.low, left.high * right.high});
  return combined(left, right).within(low, high);
}

/// `range` with that magnitude, on the sides of zero that it has.
Range rescaled(const Range& range, double magnitude) {
  return range.within(range.low < 0 ? -magnitude : 0, range.high > 0 ? magnitude : 0);
}

/// The factor by which an estimate lies outside the sizes that activations have.
double excess(const Range& range) {
  const double magnitude = range.magnitude();
  return magnitude >= 1 && magnitude <= kActivation ? 1 : magnitude / kActivation;
}

Range times_inverse(const Range& factor, const Range& inverse) {
  Range result = interval_product(factor, inverse);
  if (factor.is_constant() || factor.degree == 0) {
    result.is_statistic = inverse.is_statistic;
    return with_degree(result, inverse.degree);
  }
  const double degree = factor.degree + inverse.degree;
  result.is_open = degree <= 1 && !inverse.is_statistic;
  const bool is_normalized = degree <= 1 && inverse.is_statistic;
  return with_degree(rescaled(result, is_normalized ? kNormalized : kOpen), std::max(degree, 1.0));
}

}  // namespace

Range Range::activation(uint64_t origin) {
  return {.low = -kActivation, .high = kActivation, .degree = 1, .origin = origin};
}

Range Range::open(uint64_t origin) {
  return {.low = -kOpen, .high = kOpen, .degree = 1, .origin = origin, .is_open = true};
}

double Range::magnitude() const { return std::max(-low, high); }
double Range::least_magnitude() const { return std::max({low, -high, 0.0}); }
bool Range::may_overflow() const { return degree > 1 || magnitude() > kLargestFloat16; }

bool Range::vanishes() const {
  // Most activations are far smaller than their nominal size.
  const double typical = is_activation(*this) ? magnitude() / kNormalized : magnitude();
  return typical != 0 && typical < kSmallestNormalFloat16;
}

Range Range::within(double new_low, double new_high) const {
  Range result = *this;
  result.low = std::clamp(new_low, -kLargestFloat32, kLargestFloat32);
  result.high = std::clamp(new_high, -kLargestFloat32, kLargestFloat32);
  return result;
}

Range Range::bounded(double new_low, double new_high) const {
  return Range{.origin = origin}.within(new_low, new_high);
}

Range hull(const Range& left, const Range& right) {
  return combined(left, right)
      .within(std::min(left.low, right.low), std::max(left.high, right.high));
}

Range negative(const Range& range) { return range.within(-range.high, -range.low); }

Range absolute(const Range& range) {
  return range.within(range.least_magnitude(), range.magnitude());
}

Range sum(const Range& left, const Range& right) {
  Range result = combined(left, right).within(left.low + right.low, left.high + right.high);
  if (is_activation(left) && is_activation(right)) {
    // Residual connections add activations without end, and give activations.
    const Range both = hull(left, right);
    return result.within(std::max(result.low, both.low), std::min(result.high, both.high));
  }
  // A bias cannot push an estimate to one side of zero.
  for (const Range& term : {left, right}) {
    if (term.degree != 0) {
      result.low = term.low < 0 ? std::min(result.low, term.low) : result.low;
      result.high = term.high > 0 ? std::max(result.high, term.high) : result.high;
    }
  }
  return result;
}

Range product(const Range& left, const Range& right) {
  if (left.degree < right.degree) {
    return product(right, left);
  }
  if (right.degree < 0) {
    return left.degree < 0 ? with_degree(interval_product(left, right), left.degree + right.degree)
                           : times_inverse(left, right);
  }
  if (is_activation(left) && right.is_unknown_integer) {
    return interval_product(left, right.bounded(-1, 1));
  }
  Range result = interval_product(left, right);
  if (!is_activation(left) || !is_activation(right)) {
    return result;
  }
  if (left.origin == right.origin || right.degree > 1) {
    result.is_open = false;
    return with_degree(result, left.degree + right.degree);
  }
  // One activation gates another, and the result is an activation.
  return rescaled(result, kActivation * excess(left) * excess(right));
}

Range reciprocal(const Range& range) {
  const double largest = 1 / std::max(range.least_magnitude(), kSmallestFloat32);
  const double smallest = 1 / std::max(range.magnitude(), kSmallestFloat32);
  Range result = range.low >= 0 ? range.within(smallest, largest) : range.within(-largest, largest);
  result.is_unknown_integer = false;
  result.is_open = false;
  if (range.degree < 0) {
    return with_degree(rescaled(result, kActivation), -range.degree);
  }
  const bool is_bounded = range.degree == 0 && range.least_magnitude() > 0 && !range.is_statistic;
  if (is_bounded || (largest <= kNormalized && (range.degree == 0 || !range.is_statistic))) {
    return with_degree(range.degree == 0 ? result : rescaled(result, largest), 0);
  }
  if (range.is_constant() && range.degree != 0) {
    return range;  // A weight that was not read.
  }
  return with_degree(result, -std::max(range.degree, 1.0));
}

Range quotient(const Range& dividend, const Range& divisor) {
  Range result = product(dividend, reciprocal(divisor));
  const bool is_mean = dividend.is_statistic && divisor.is_statistic && divisor.degree == 0;
  return is_mean && dividend.degree == 1 ? rescaled(result, kActivation) : result;
}

Range power(const Range& base, double exponent) {
  if (exponent < 0) {
    return reciprocal(power(base, -exponent));
  }
  const bool is_odd = std::fmod(exponent, 2) == 1;
  const Range from = is_odd ? base : absolute(base);
  const auto raise = [&](double bound) { return std::pow(bound, exponent); };
  Range result = from.within(raise(from.low), raise(from.high));
  result.is_open = base.is_open && exponent <= 1;
  return base.is_constant() ? result : with_degree(result, base.degree * exponent);
}

Range exponential(const Range& range) {
  if (range.degree == 0 || range.high <= 0 || range.is_constant()) {
    return range.bounded(range.degree == 0 ? std::exp(range.low) : 0, std::exp(range.high));
  }
  return with_degree(range.bounded(0, kLargestFloat32), kHighestDegree);
}

Range logarithm(const Range& range) {
  const auto log = [](double bound) { return std::log(std::max(bound, kSmallestFloat32)); };
  return range.degree == 0 ? range.bounded(log(range.low), log(range.high))
                           : range.bounded(log(0), log(kLargestFloat32));
}

Range maximum(const Range& left, const Range& right) {
  if (left.degree < right.degree) {
    return maximum(right, left);
  }
  Range result =
      combined(left, right).within(std::max(left.low, right.low), std::max(left.high, right.high));
  // Raising the only side that was estimated leaves bounds that hold.
  return left.degree > 0 && left.high <= 0 && right.degree == 0
             ? result.bounded(right.low, result.high)
             : result;
}

Range minimum(const Range& left, const Range& right) {
  return negative(maximum(negative(left), negative(right)));
}

Range accumulated(const Range& range, double count) {
  Range result = range.within(std::min(range.low, range.low * count),
                              std::max(range.high, range.high * count));
  result.is_statistic = true;
  return result;
}

}  // namespace graftwork::casting
