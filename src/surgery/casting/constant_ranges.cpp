#include "surgery/casting/constant_ranges.h"

#include <algorithm>
#include <cmath>

#include "graftwork/tensor/measure.h"
#include "internal/tensor/cast.h"

namespace graftwork::casting {
namespace {

constexpr Range kWeight = {.low = -1, .high = 1, .degree = 1};

// From here on, adding an activation may overflow.
constexpr float kLargestOrdinaryWeight = 0x1p14F;

constexpr size_t kSampleSize = 64;

// A wrong guess costs a second pass over the model, and reading less than this costs nothing.
constexpr uint64_t kSmallestGuessedBytes = uint64_t{256} << 10;

}  // namespace

Range ConstantRanges::of(const Tensor& tensor) {
  if (!tensor.is_readable() || !is_real(tensor.dtype())) {
    return kWeight;
  }
  if (tensor.element_count() <= kLargestFormulaConstant) {
    return measure(tensor);
  }
  if (tensor.dtype() != DType::Float32) {
    return kWeight;
  }
  const auto [entry, is_new] = weights_.try_emplace(tensor.source(), kWeight);
  if (is_new && !is_ordinary_weight(tensor)) {
    const Range exact = measure(tensor);
    entry->second =
        exact.vanishes() || exact.magnitude() > kLargestOrdinaryWeight ? exact : kWeight;
  }
  return entry->second;
}

Range ConstantRanges::measure(const Tensor& tensor) const {
  const Statistics values = summarize_tensor(tensor, options_->execution);
  return values.finite == 0 ? Range() : Range().within(values.min, values.max);
}

bool ConstantRanges::is_ordinary_weight(const Tensor& tensor) {
  const auto is_tiny = [](double value) {
    return value != 0 && std::abs(value) < kSmallestNormalFloat16;
  };
  const auto is_huge = [](double value) { return std::abs(value) > kLargestOrdinaryWeight; };
  const std::vector<double> sample = tensor.leading_numbers(kSampleSize);
  if (std::ranges::all_of(sample, is_tiny)) {
    return false;
  }
  if (options_->guesses == nullptr || tensor.byte_size() < kSmallestGuessedBytes ||
      std::ranges::any_of(sample, is_huge)) {
    return count_beyond(tensor, kLargestOrdinaryWeight, options_->execution) == 0;
  }
  const auto watch = std::make_shared<RangeWatch>(tensor, kLargestOrdinaryWeight);
  watches_.emplace(tensor.source(), watch);
  options_->guesses->emplace_back(
      [watch, execution = options_->execution] { return watch->is_within_limit(execution); });
  return true;
}

Tensor ConstantRanges::cast(const Tensor& tensor, DType dtype) const {
  const auto watch = watches_.find(tensor.source());
  return watch != watches_.end() ? cast_watched(tensor, dtype, watch->second)
                                 : cast_tensor(tensor, dtype);
}

}  // namespace graftwork::casting
