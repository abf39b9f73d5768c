#include "graftwork/runtime/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "internal/tensor/cast.h"
#include "runtime/error_statistics.h"

namespace graftwork {
namespace {

constexpr double kUsualTolerance = 1e-5;
constexpr double kUsualQuantile = 0.99;
constexpr double kOutlierFactor = 10;

// The usual absolute tolerance is at most this share of a tensor's largest value.
constexpr double kShareOfTinyValues = 0.01;

constexpr double kChannelFactor = 3;
constexpr int64_t kMostChannels = 512;
constexpr uint64_t kFewestValuesInAChannel = 16;

template <typename Bound>
Bound bound_for(const std::map<std::string, Bound>& bounds, const std::string& name, Bound usual) {
  const auto own = bounds.find(name);
  const auto found = own != bounds.end() ? own : bounds.find("");
  return found != bounds.end() ? found->second : usual;
}

StatisticBound statistic_bound_for(const Tolerances& tolerances, const std::string& name) {
  return {bound_for(tolerances.statistics, name, ErrorStatistic::Elementwise),
          {bound_for(tolerances.absolute, name, kUsualTolerance),
           bound_for(tolerances.relative, name, kUsualTolerance)},
          bound_for(tolerances.quantiles, name, kUsualQuantile),
          tolerances.infinities_are_equal};
}

std::string find_fault(const Tensor& expected, const Tensor* actual) {
  if (actual == nullptr) {
    return "is missing";
  }
  if (actual->shape() != expected.shape()) {
    return fmt::format("has shape {}, not {}", format_shape(actual->shape()),
                       format_shape(expected.shape()));
  }
  const bool are_numbers =
      can_cast(expected.dtype(), DType::Float64) && can_cast(actual->dtype(), DType::Float64);
  if (!are_numbers && actual->dtype() != expected.dtype()) {
    return fmt::format("is {}, not {}", name_of(actual->dtype()), name_of(expected.dtype()));
  }
  return {};
}

void accumulate(const Difference& run, Difference& total) {
  const auto weight = [&](const Difference& part) {
    return static_cast<double>(part.compared) / static_cast<double>(run.compared + total.compared);
  };
  if (run.compared != 0) {
    total.mean_absolute = run.mean_absolute * weight(run) + total.mean_absolute * weight(total);
  }
  total.compared += run.compared;
  total.differing += run.differing;
  total.max_absolute = std::max(total.max_absolute, run.max_absolute);
  total.max_relative = std::max(total.max_relative, run.max_relative);
}

/// An output may hold scores beside coordinates in pixels, whose size would excuse any score. So
/// each channel is also judged by its own size, down to 1.
std::string find_faulty_channel(const Tensor& expected, const Tensor& actual, double share) {
  struct Sums {
    double squares = 0;
    double errors = 0;
  };
  const std::vector<double> wanted = expected.leading_numbers(SIZE_MAX);
  const std::vector<double> got = actual.leading_numbers(SIZE_MAX);
  uint64_t stride = wanted.size();
  for (size_t axis = 0; axis < expected.shape().size(); ++axis) {
    const int64_t length = expected.shape()[axis];
    const uint64_t count = wanted.size() / length;
    stride /= length;
    if (length == 1 || length > kMostChannels || count < kFewestValuesInAChannel) {
      continue;
    }
    std::vector<Sums> channels(length);
    for (size_t at = 0; at < wanted.size(); ++at) {
      if (std::isfinite(wanted[at])) {
        Sums& sums = channels[at / stride % length];
        sums.squares += wanted[at] * wanted[at] / static_cast<double>(count);
        sums.errors += std::abs(got[at] - wanted[at]) / static_cast<double>(count);
      }
    }
    const auto faulty = std::ranges::find_if(channels, [&](const Sums& sums) {
      return sums.errors > kChannelFactor * share * std::max(std::sqrt(sums.squares), 1.0);
    });
    if (faulty != channels.end()) {
      return fmt::format(
          "is off by {:.3g} on average at index {} of axis {}, where a typical value is {:.3g}",
          faulty->errors, faulty - channels.begin(), axis, std::sqrt(faulty->squares));
    }
  }
  return {};
}

}  // namespace

std::string TensorComparison::describe_mismatch() const {
  return !fault.empty()
             ? fault
             : fmt::format("{} of {} values differ, by up to {:.3g}", difference.differing,
                           difference.compared, difference.max_absolute);
}

Tolerance Comparison::tolerance_for(const std::string& name, const Tensor& expected,
                                    const Statistics& values) const {
  if (!tolerances_.goes_by_share(name)) {
    const double largest = std::max(values.max, -values.min);
    const double usual =
        largest > 0 ? std::min(kUsualTolerance, kShareOfTinyValues * largest) : kUsualTolerance;
    return {bound_for(tolerances_.absolute, name, usual),
            bound_for(tolerances_.relative, name, kUsualTolerance)};
  }
  const bool is_exact = is_integer(expected.dtype()) || expected.dtype() == DType::Bool;
  return is_exact ? Tolerance()
                  : Tolerance{kOutlierFactor * tolerances_.share * values.typical_magnitude,
                              kOutlierFactor * tolerances_.share};
}

void Comparison::add_pair(const std::string& name, const Tensor& expected, const Tensor* actual) {
  const auto [position, is_new] = positions_.emplace(name, tensors_.size());
  if (is_new) {
    tensors_.push_back({.name = name, .dtype = expected.dtype(), .shape = expected.shape()});
  }
  TensorComparison& entry = tensors_[position->second];
  if (const std::string fault = find_fault(expected, actual); !fault.empty()) {
    entry.fault = entry.fault.empty() ? fault : entry.fault;
    return;
  }
  const Statistics values = summarize_tensor(expected);
  telling_values_ += expected.dtype() == DType::String ? expected.element_count() : values.finite;
  if (actual->dtype() != expected.dtype() && first_retyped_.empty()) {
    first_retyped_ = fmt::format("'{}' is {} where {} was expected", name, name_of(actual->dtype()),
                                 name_of(expected.dtype()));
  }
  if (values.nans != 0 && first_with_nan_.empty() && !tolerances_.goes_by_statistic(name)) {
    first_with_nan_ = name;
  }
  const Tolerance tolerance = tolerance_for(name, expected, values);
  Difference difference = compare_tensors(expected, *actual, tolerance);
  if (tolerances_.goes_by_statistic(name) && can_cast(expected.dtype(), DType::Float64)) {
    difference.differing = 0;
    if (entry.fault.empty()) {
      entry.fault = find_excess_error(expected, *actual, statistic_bound_for(tolerances_, name));
    }
  }
  accumulate(difference, entry.difference);
  // A mask's huge values round by more than the others are large, and would swamp the mean.
  const double largest = std::max(values.max, -values.min);
  const bool has_mask = largest > values.typical_magnitude * static_cast<double>(values.finite);
  if (!tolerances_.goes_by_share(name) || difference.differing != 0 || has_mask) {
    return;
  }
  if (difference.mean_absolute > tolerances_.share * values.typical_magnitude) {
    entry.fault = fmt::format("is off by {:.3g} on average, where a typical value is {:.3g}",
                              difference.mean_absolute, values.typical_magnitude);
  } else if (entry.fault.empty() && difference.max_absolute > tolerances_.share &&
             can_cast(expected.dtype(), DType::Float64)) {
    entry.fault = find_faulty_channel(expected, *actual, tolerances_.share);
  }
}

void Comparison::add(const Sample& expected, const Sample& actual) {
  std::map<std::string_view, const Tensor*> by_name;
  for (const auto& [name, tensor] : actual) {
    by_name.emplace(name, &tensor);
  }
  for (const auto& [name, tensor] : expected) {
    add_pair(name, tensor, by_name[name]);
  }
}

bool Comparison::matches() const {
  return !is_vacuous() && std::ranges::all_of(tensors_, &TensorComparison::matches);
}

std::vector<std::string> Comparison::warnings() const {
  std::vector<std::string> warnings;
  if (!first_retyped_.empty()) {
    warnings.push_back(first_retyped_);
  }
  const auto empty = std::ranges::find_if(tensors_, [](const TensorComparison& tensor) {
    return tensor.fault.empty() && tensor.difference.compared == 0;
  });
  if (empty != tensors_.end()) {
    warnings.push_back(
        fmt::format("'{}' is empty on these inputs, so only its shape was compared", empty->name));
  }
  if (!first_with_nan_.empty()) {
    warnings.push_back(
        fmt::format("the expected '{}' holds NaN, which matches only NaN; other "
                    "inputs may avoid it; the option `val_range` sets their range",
                    first_with_nan_));
  }
  const auto warn_of_unused = [&](const auto& bounds, const char* what) {
    for (const auto& [name, bound] : bounds) {
      if (!name.empty() && !positions_.contains(name)) {
        warnings.push_back(fmt::format("'{}' has {} but was not compared", name, what));
      }
    }
  };
  warn_of_unused(tolerances_.absolute, "a tolerance");
  warn_of_unused(tolerances_.relative, "a tolerance");
  warn_of_unused(tolerances_.statistics, "a statistic");
  warn_of_unused(tolerances_.quantiles, "a quantile");
  return warnings;
}

}  // namespace graftwork
