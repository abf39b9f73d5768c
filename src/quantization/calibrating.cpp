#include "quantization/calibrating.h"

#include <algorithm>

namespace graftwork::quantization {

void for_each_part(const Tensor& matrix,
                   const std::function<void(int64_t, const calibration::Block&)>& use) {
  constexpr int64_t kPartElements = int64_t{1} << 20;
  const int64_t rows = matrix.shape()[0];
  const int64_t width = matrix.shape()[1];
  const uint64_t row_bytes = matrix.byte_size() / rows;
  const int64_t height = std::max<int64_t>(kPartElements / width, 256);
  for (int64_t first = 0; first < rows; first += height) {
    const int64_t count = std::min(height, rows - first);
    Floats values = calibration::floats_of(
        {matrix.dtype(),
         {count, width},
         slice_source(matrix.source(), first * row_bytes, count * row_bytes)});
    use(first, calibration::as_block(values, width));
  }
}

std::vector<std::vector<Weight*>> group_by_input(std::span<Weight> weights) {
  std::vector<std::vector<Weight*>> groups;
  std::unordered_map<const Value*, size_t> places;
  for (Weight& weight : weights) {
    if (weight.takes_factors()) {
      const auto [place, is_new] = places.try_emplace(weight.uses.front().input, groups.size());
      (is_new ? groups.emplace_back() : groups[place->second]).push_back(&weight);
    }
  }
  return groups;
}

}  // namespace graftwork::quantization
