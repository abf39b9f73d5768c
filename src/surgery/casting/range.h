#pragma once

#include <cstdint>

namespace graftwork::casting {

inline constexpr double kLargestFloat16 = 65504;
inline constexpr double kSmallestNormalFloat16 = 0x1p-14;

/// The nominal magnitude of an activation: a model's input, or what a trained layer gives. An
/// activation is taken to fit float16; 256 times it, or its square, is not.
inline constexpr double kActivation = 256;

/// Where the finite elements of a value lie.
///
/// Plain intervals would soon call everything unbounded, since nothing bounds an activation. So a
/// range that depends on one is an estimate, made with activations of nominal size, and it says
/// with which power of them it grows.
struct Range {
  double low = 0;
  double high = 0;

  /// 0 if the bounds hold whatever the activations are, 1 for an activation, 2 for a variance, and
  /// -1 for the inverse of a norm.
  double degree = 0;

  /// Values with one origin are functions of the same tensor, so that their product is a square.
  /// 0 for constants.
  uint64_t origin = 0;

  /// A sum, mean or norm, or a size. Dividing by one normalizes.
  bool is_statistic = false;

  /// From an integer of which nothing is known. Beside an activation it is taken for a mask.
  bool is_unknown_integer = false;

  /// Nothing bounds it, but nothing says that it is large either, as for a quotient. A trained
  /// layer that reads it is taken to get an activation.
  bool is_open = false;

  static Range activation(uint64_t origin);
  static Range open(uint64_t origin);

  double magnitude() const;

  /// How near to zero an element may come.
  double least_magnitude() const;

  bool is_constant() const { return origin == 0; }
  bool may_overflow() const;

  /// Whether all of it is too small for float16 to hold well, as an epsilon is.
  bool vanishes() const;

  bool fits() const { return !may_overflow() && !vanishes(); }

  /// With other bounds.
  Range within(double new_low, double new_high) const;

  /// With bounds that hold whatever the activations are.
  Range bounded(double new_low, double new_high) const;
};

/// Elements of either.
Range hull(const Range& left, const Range& right);

Range negative(const Range& range);
Range absolute(const Range& range);
Range sum(const Range& left, const Range& right);
Range product(const Range& left, const Range& right);
Range reciprocal(const Range& range);
Range quotient(const Range& dividend, const Range& divisor);
Range power(const Range& base, double exponent);
Range exponential(const Range& range);
Range logarithm(const Range& range);
Range maximum(const Range& left, const Range& right);
Range minimum(const Range& left, const Range& right);

/// The sum of up to `count` elements.
Range accumulated(const Range& range, double count);

}  // namespace graftwork::casting
