#pragma once

#include <string>

#include "graftwork/runtime/comparison.h"

namespace graftwork {

struct StatisticBound {
  ErrorStatistic statistic = ErrorStatistic::Elementwise;
  Tolerance tolerance;
  double quantile = 0;
  bool infinities_are_equal = false;
};

/// Judges two tensors of real numbers and one shape by Polygraphy's rules, in which NaN matches
/// nothing. Returns what is wrong with `actual`, or nothing.
std::string find_excess_error(const Tensor& expected, const Tensor& actual,
                              const StatisticBound& bound);

}  // namespace graftwork
