#include "runtime/error_statistics.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace graftwork {
namespace {

struct ElementErrors {
  std::vector<double> absolute;
  std::vector<double> relative;
};

ElementErrors element_errors(const Tensor& expected, const Tensor& actual,
                             bool infinities_are_equal) {
  ElementErrors errors = {actual.leading_numbers(SIZE_MAX), expected.leading_numbers(SIZE_MAX)};
  // Only among floats does a zero stand for a tiny number.
  const double zero =
      kind_of(expected.dtype()) == DTypeKind::Float ? std::numeric_limits<double>::epsilon() : 0;
  for (size_t at = 0; at < errors.absolute.size(); ++at) {
    const double got = errors.absolute[at];
    const double wanted = errors.relative[at];
    errors.absolute[at] = infinities_are_equal && got == wanted ? 0 : std::abs(got - wanted);
    errors.relative[at] = errors.absolute[at] / (wanted == 0 ? zero : std::abs(wanted));
  }
  return errors;
}

double statistic_of(std::vector<double> errors, const StatisticBound& bound) {
  if (std::ranges::any_of(errors, [](double error) { return std::isnan(error); })) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  switch (bound.statistic) {
    case ErrorStatistic::Mean:
      return std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
    case ErrorStatistic::Median:
      return quantile_of(errors, 0.5);
    case ErrorStatistic::Quantile:
      return quantile_of(errors, bound.quantile);
    default:
      return std::ranges::max(errors);
  }
}

bool exceeds(double absolute, double relative, const Tolerance& tolerance) {
  const bool is_within = absolute <= tolerance.absolute || relative <= tolerance.relative;
  return !is_within;  // As it is for NaN.
}

}  // namespace

double quantile_of(std::span<double> numbers, double share) {
  const double place = share * static_cast<double>(numbers.size() - 1);
  const auto below = numbers.begin() + static_cast<std::ptrdiff_t>(place);
  std::ranges::nth_element(numbers, below);
  const double fraction = place - std::floor(place);
  if (fraction == 0) {
    return *below;
  }
  const double above = *std::ranges::min_element(below + 1, numbers.end());
  return *below * (1 - fraction) + above * fraction;
}

std::string find_excess_error(const Tensor& expected, const Tensor& actual,
                              const StatisticBound& bound) {
  if (expected.element_count() == 0) {
    return {};
  }
  ElementErrors errors = element_errors(expected, actual, bound.infinities_are_equal);
  if (bound.statistic == ErrorStatistic::Elementwise) {
    uint64_t count = 0;
    for (size_t at = 0; at < errors.absolute.size(); ++at) {
      count += exceeds(errors.absolute[at], errors.relative[at], bound.tolerance) ? 1 : 0;
    }
    return count == 0 ? "" : fmt::format("{} of {} values differ", count, errors.absolute.size());
  }
  const double absolute = statistic_of(std::move(errors.absolute), bound);
  const double relative = statistic_of(std::move(errors.relative), bound);
  if (!exceeds(absolute, relative, bound.tolerance)) {
    return {};
  }
  return fmt::format("the {} of its errors is {:.3g}, and of its relative errors {:.3g}",
                     kErrorStatisticNames.at(static_cast<size_t>(bound.statistic)), absolute,
                     relative);
}

}  // namespace graftwork
