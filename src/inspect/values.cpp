#include "graftwork/inspect/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graftwork/runtime/comparison.h"

namespace graftwork {
namespace {

constexpr size_t kHistogramBins = 10;

std::vector<Distribution::Bin> histogram_of(const std::vector<double>& numbers, double low,
                                            double high) {
  std::vector<Distribution::Bin> bins(low < high ? kHistogramBins : 1);
  const auto count = static_cast<double>(bins.size());
  for (size_t index = 0; index < bins.size(); ++index) {
    bins[index].low = std::lerp(low, high, static_cast<double>(index) / count);
    bins[index].high = std::lerp(low, high, static_cast<double>(index + 1) / count);
  }
  for (const double number : numbers) {
    ++std::prev(std::ranges::upper_bound(bins, number, {}, &Distribution::Bin::low))->count;
  }
  return bins;
}

class ValuePrinter {
 public:
  ValuePrinter(const Tensor& tensor, const ValueLayout& layout)
      : tensor_(&tensor), layout_(layout) {
    if (tensor.dtype() == DType::String) {
      strings_ = tensor.leading_strings(SIZE_MAX);
    } else if (tensor.dtype() == DType::Int64) {
      integers_ = tensor.leading_integers(SIZE_MAX);
    } else {
      numbers_ = tensor.leading_numbers(SIZE_MAX);
    }
  }

  std::vector<std::string> print() && {
    print_axis(0, 0);
    return std::move(lines_);
  }

 private:
  std::string word_at(uint64_t at) const {
    if (!strings_.empty()) {
      return fmt::format("'{}'", strings_[at]);
    }
    if (!integers_.empty()) {
      return std::to_string(integers_[at]);
    }
    return is_integer(tensor_->dtype()) ? fmt::format("{:.0f}", numbers_[at])
                                        : fmt::format("{:.6g}", numbers_[at]);
  }

  void add_word(const std::string& word) {
    if (lines_.back().ends_with(' ') && lines_.back().size() + word.size() > layout_.line_width) {
      lines_.back().pop_back();
      lines_.emplace_back(tensor_->shape().size(), ' ');
    }
    lines_.back() += word;
  }

  /// `position` counts the lists of this axis that come before this one.
  void print_axis(size_t axis, uint64_t position) {
    const Shape& shape = tensor_->shape();
    if (axis == shape.size()) {
      add_word(word_at(position));
      return;
    }
    const uint64_t length = shape[axis];
    const bool is_cut = (length - 1) / 2 >= layout_.edge_items;
    lines_.back() += '[';
    for (uint64_t index = 0; index < length; ++index) {
      if (index != 0 && axis + 1 == shape.size()) {
        lines_.back() += ' ';
      } else if (index != 0) {
        lines_.emplace_back(axis + 1, ' ');
      }
      if (is_cut && index == layout_.edge_items) {
        lines_.back() += "...";
        index = length - layout_.edge_items - 1;
      } else {
        print_axis(axis + 1, position * length + index);
      }
    }
    lines_.back() += ']';
  }

  const Tensor* tensor_;
  ValueLayout layout_;
  std::vector<std::string> strings_;
  std::vector<int64_t> integers_;
  std::vector<double> numbers_;
  std::vector<std::string> lines_ = {""};
};

}  // namespace

Distribution distribution_of(const Tensor& tensor) {
  Distribution result = {summarize_tensor(tensor)};
  const Statistics& values = result.statistics;
  if (values.finite == 0 || !is_real(tensor.dtype())) {
    return result;
  }
  std::vector<double> numbers = tensor.leading_numbers(SIZE_MAX);
  std::erase_if(numbers, [](double number) { return !std::isfinite(number); });
  const auto count = static_cast<double>(numbers.size());
  double variance = 0;
  for (const double number : numbers) {
    variance += (number - values.mean) * (number - values.mean) / count;
    result.mean_magnitude += std::abs(number) / count;
  }
  result.deviation = std::sqrt(variance);
  const auto [low, high] = std::ranges::minmax(numbers);
  result.histogram = histogram_of(numbers, low, high);
  result.median = quantile_of(numbers, 0.5);
  return result;
}

std::vector<std::string> format_values(const Tensor& tensor, const ValueLayout& layout) {
  if (tensor.element_count() == 0) {
    return {"[]"};
  }
  if (kind_of(tensor.dtype()) == DTypeKind::Complex) {
    Shape pairs = tensor.shape();
    pairs.push_back(2);
    const DType part = tensor.dtype() == DType::Complex64 ? DType::Float32 : DType::Float64;
    return format_values({part, pairs, tensor.source()}, layout);
  }
  return ValuePrinter(tensor, layout).print();
}

}  // namespace graftwork
