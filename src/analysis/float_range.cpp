#include "internal/analysis/float_range.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graftwork/tensor/measure.h"
#include "internal/base/scratch.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace {

// Eight times the rounding of a normal float16.
constexpr double kLostPrecision = 0x1p-8;

// With float32's exponents, no trained weight is this near to either end of the range.
constexpr double kHarmlessFactor = 0x1p40;

/// What happens to the weights under one factor.
struct Losses {
  float too_small = 0;  ///< The magnitude below which a weight underflows.
  float too_large = 0;
  uint64_t non_zeros = 0;
  uint64_t underflows = 0;
  uint64_t overflows = 0;

  void count(std::span<const float> weights) {
    uint32_t present = 0;
    uint32_t small = 0;
    uint32_t large = 0;
    for (const float weight : weights) {
      const float size = std::abs(weight);
      present += static_cast<uint32_t>(size != 0);
      small += static_cast<uint32_t>(size != 0) & static_cast<uint32_t>(size < too_small);
      large += static_cast<uint32_t>(size > too_large);
    }
    non_zeros += present;
    underflows += small;
    overflows += large;
  }
};

Losses limits_under(double factor, DType dtype) {
  // Half the smallest normal number, where one bit has gone.
  const double smallest = dtype == DType::Float16 ? 0x1p-15 : 0x1p-127;
  const double size = std::abs(factor);
  return {
      .too_small = size < 1 && size != 0 ? static_cast<float>(std::min(smallest / size, 1e38)) : 0,
      .too_large = size > 1 ? static_cast<float>(largest_value(dtype) / size)
                            : std::numeric_limits<float>::infinity()};
}

}  // namespace

bool is_merely_rounded(const Tensor& narrow, const Tensor& exact) {
  const Difference lost = compare_tensors(exact, narrow, {.relative = kLostPrecision});
  if (lost.differing == 0) {
    return true;
  }
  const Tensor zeros =
      broadcast_tensor(Tensor::from_numbers(exact.dtype(), {}, std::vector{0.0}), exact.shape());
  return std::isfinite(lost.max_absolute) &&
         lost.differing * 100 <= compare_tensors(exact, zeros).differing;
}

bool survives_scaling(const Tensor& tensor, const std::vector<double>& factors,
                      uint64_t run_length) {
  const bool are_harmless = std::ranges::all_of(factors, [](double factor) {
    return factor == 0 || std::max(std::abs(factor), 1 / std::abs(factor)) < kHarmlessFactor;
  });
  if (tensor.dtype() == DType::Float64 || (are_harmless && tensor.dtype() != DType::Float16)) {
    return true;
  }
  std::vector<Losses> losses;
  for (const double factor : factors) {
    losses.push_back(limits_under(factor, tensor.dtype()));
  }
  const Tensor wide = cast_tensor(tensor, DType::Float32);
  const uint64_t step = sequential_read_size(wide) / sizeof(float);
  for (uint64_t first = 0; first < wide.element_count();) {
    const uint64_t count = std::min(step, wide.element_count() - first);
    const Scratch chunk(count * sizeof(float));
    wide.source()->read(first * sizeof(float), chunk.bytes());
    std::span weights(reinterpret_cast<const float*>(chunk.bytes().data()), count);
    size_t factor = first / run_length % losses.size();
    for (uint64_t length = run_length - first % run_length; !weights.empty(); length = run_length) {
      const size_t taken = std::min<uint64_t>(length, weights.size());
      losses[factor].count(weights.first(taken));
      weights = weights.subspan(taken);
      factor = factor + 1 < losses.size() ? factor + 1 : 0;
    }
    first += count;
  }
  return std::ranges::all_of(losses, [](const Losses& each) {
    return each.overflows == 0 && (each.underflows == 0 || each.underflows * 4 < each.non_zeros);
  });
}

}  // namespace graftwork
