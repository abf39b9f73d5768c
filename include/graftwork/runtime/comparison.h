#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graftwork/formats/arrays/samples.h"
#include "graftwork/tensor/measure.h"

namespace graftwork {

/// What of a tensor's errors must be within the tolerance: each, or one figure for them all.
enum class ErrorStatistic : uint8_t { Elementwise, Max, Mean, Median, Quantile };

inline constexpr std::array kErrorStatisticNames = {"elemwise", "max", "mean", "median",
                                                    "quantile"};

/// As NumPy's `quantile`. It reorders the numbers, which must be at least one, and no NaN.
double quantile_of(std::span<double> numbers, double share);

/// Each map is by tensor, with the one under "" for the others.
struct Tolerances {
  std::map<std::string, double> absolute;
  std::map<std::string, double> relative;

  /// If this is not 0 and no bound applies to a tensor, floats may be off by this share of their
  /// tensor's typical size on average, and each by ten times that share of it or of its own size.
  /// Otherwise a bound that is not given is 1e-5.
  double share = 0;

  /// A tensor that has one is judged just as Polygraphy does, so NaN matches nothing.
  std::map<std::string, ErrorStatistic> statistics;
  std::map<std::string, double> quantiles;  ///< By default 0.99.
  bool infinities_are_equal = false;        ///< Without a statistic they always are.

  bool goes_by_statistic(const std::string& name) const {
    return statistics.contains(name) || statistics.contains("");
  }

  bool goes_by_share(const std::string& name) const {
    return share != 0 && !absolute.contains(name) && !absolute.contains("") &&
           !relative.contains(name) && !relative.contains("") && !goes_by_statistic(name);
  }
};

/// One tensor over all the runs so far.
struct TensorComparison {
  std::string name;
  DType dtype = DType::Undefined;
  Shape shape;
  Difference difference;
  std::string fault;  ///< A mismatch of the whole tensor, such as another shape.

  bool matches() const { return fault.empty() && difference.differing == 0; }

  /// "3 of 10 values differ, by up to 0.5".
  std::string describe_mismatch() const;
};

/// Compares what two models gave, run after run.
class Comparison {
 public:
  explicit Comparison(Tolerances tolerances) : tolerances_(std::move(tolerances)) {}

  /// Tensors pair up by name. One that `actual` lacks is a mismatch, and one more is passed over.
  void add(const Sample& expected, const Sample& actual);

  const std::vector<TensorComparison>& tensors() const { return tensors_; }
  bool matches() const;

  /// Whether nothing was expected but NaN, infinity or empty tensors, so a match proves nothing.
  bool is_vacuous() const { return telling_values_ == 0; }

  std::vector<std::string> warnings() const;

 private:
  Tolerance tolerance_for(const std::string& name, const Tensor& expected,
                          const Statistics& values) const;
  void add_pair(const std::string& name, const Tensor& expected, const Tensor* actual);

  Tolerances tolerances_;
  std::vector<TensorComparison> tensors_;
  std::map<std::string, size_t> positions_;
  uint64_t telling_values_ = 0;
  std::string first_with_nan_;
  std::string first_retyped_;  ///< In words.
};

}  // namespace graftwork
