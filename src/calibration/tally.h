#pragma once

#include "internal/calibration/observe.h"

namespace graftwork::calibration {

/// Sums up one watched value.
class Tally {
 public:
  /// The watch must outlive it.
  explicit Tally(const Watch& watch);

  /// `is_padding` is empty, or has a flag for each vector with `Channels::LastAxis` and otherwise
  /// for each element. The example goes to the store.
  void add(const Tensor& batch, const std::vector<bool>& is_padding, TensorStore& store);

  Observation finish() &&;

 private:
  void add_vectors(const Tensor& batch, const std::vector<bool>& is_padding, TensorStore& store);
  void add_planes(const Tensor& batch, const std::vector<bool>& is_padding, TensorStore& store);
  void count_in_bins(std::span<const float> values);

  const Watch* watch_;
  Observation seen_;
  std::vector<uint64_t> bins_;
  std::vector<double> sums_;
  std::vector<double> magnitudes_;
  std::vector<double> squares_;
};

}  // namespace graftwork::calibration
