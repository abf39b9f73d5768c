#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "graftwork/base/execution.h"
#include "internal/calibration/matrix.h"

// The sweep of the Optimal Brain Surgeon methods, SparseGPT and GPTQ. It settles the weights of
// each row from left to right, and the weights not yet settled make up for each change. The methods
// differ only in the values that they settle on.
namespace graftwork::calibration {

/// The share of the mean diagonal that both papers add to the diagonal.
inline constexpr double kUsualDamping = 0.01;

/// The upper triangular U for which U' U is the inverse of the damped moments, up to a scale.
struct InverseFactor {
  Floats values;
  double damping = kUsualDamping;

  /// For a `Solver` to return.
  std::string remark() const;
};

/// 0 if the layer saw only zeros.
double mean_diagonal(const Block& moments);

/// Raises the damping until the moments can be inverted; nothing if no sensible damping does.
std::optional<InverseFactor> factor_moments(const Block& moments);

/// For `least_important`: how hard it is to make up for a change in each column.
Floats importance_of_columns(const Block& moments, const Block& factor);

/// The two of four whose loss costs least. Ties, as between dead channels, go by magnitude.
std::array<bool, 4> least_important(const float* weights, const float* importance);

/// The part of one row that lies in the block of columns that the sweep has reached.
struct SweptRow {
  float* weights;
  int64_t index;
  int64_t first_column;  ///< In the whole matrix; a multiple of 128.
  Block factor;          ///< The block's own square of the factor.
  float* errors;

  int64_t columns() const { return factor.columns; }

  /// Gives a weight its final value, and adjusts those after it. Columns count from the block's
  /// first, and must rise from call to call. A weight that is passed over keeps the value it has.
  void settle(int64_t column, float value) const;
};

/// Calls `settle_row` for each row of each block of columns in turn, on all threads.
void sweep(const Block& weights, const Block& factor, const Execution& execution,
           const std::function<void(const SweptRow&)>& settle_row);

}  // namespace graftwork::calibration
