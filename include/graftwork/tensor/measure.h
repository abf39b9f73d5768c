#pragma once

#include <cstdint>
#include <limits>

#include "graftwork/tensor/tensor.h"

// Streaming measurements of tensors. A complex element counts as two real ones.
namespace graftwork {

/// A value is close enough to the expected one if it is within either bound.
struct Tolerance {
  double absolute = 0;
  double relative = 0;  ///< To the expected value. It does not apply to integers.
};

struct Difference {
  uint64_t compared = 0;
  uint64_t differing = 0;  ///< Beyond the tolerance.

  bool has_other_bits = false;  ///< Also for the two zeros, and for NaNs.

  /// Infinite if one side has a NaN or an infinity that the other lacks.
  double max_absolute = 0;
  double max_relative = 0;
  double mean_absolute = 0;
  double mean_square = 0;
};

/// The tensors must have one shape, and either one type or types of real numbers. NaN equals NaN,
/// and the two zeros are equal. Strings and unknown types are only equal or not.
Difference compare_tensors(const Tensor& expected, const Tensor& actual, Tolerance tolerance = {},
                           const Execution& execution = {});

struct Statistics {
  uint64_t finite = 0;
  uint64_t nans = 0;
  uint64_t infinities = 0;

  // Of the finite values:
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double mean = 0;

  /// The root mean square, less the values at the end of the type's range, which are masks.
  double typical_magnitude = 0;
};

/// All zero for strings and unknown types.
Statistics summarize_tensor(const Tensor& tensor, const Execution& execution = {});

}  // namespace graftwork
