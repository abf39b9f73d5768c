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
  const Statistics values = summarize_tensor(tensor, *execution_);
  return values.finite == 0 ? Range() : Range().within(values.min, values.max);
}

bool ConstantRanges::is_ordinary_weight(const Tensor& tensor) const {
  const auto is_tiny = [](double value) {
    return value != 0 && std::abs(value) < kSmallestNormalFloat16;
  };
  return !std::ranges::all_of(tensor.leading_numbers(kSampleSize), is_tiny) &&
         count_beyond(tensor, kLargestOrdinaryWeight, *execution_) == 0;
}

}  // namespace graftwork::casting
