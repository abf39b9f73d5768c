#include "internal/calibration/padding.h"

#include <algorithm>
#include <cmath>

#include "internal/calibration/matrix.h"

namespace graftwork::calibration {
namespace {

/// A model that masks its padding computes the real positions alike, but for rounding.
constexpr double kSmallestChange = 1e-4;

std::string_view side_of(const std::string& name) {
  for (const std::string_view side : {"decoder", "encoder"}) {
    if (name.find(side) != std::string::npos) {
      return side;
    }
  }
  return {};
}

}  // namespace

bool covers(const NamedTensor& mask, const NamedTensor& input) {
  const Shape& positions = mask.tensor.shape();
  const Shape& shape = input.tensor.shape();
  return side_of(mask.name) == side_of(input.name) && input.tensor.element_count() != 0 &&
         !positions.empty() && positions.size() <= shape.size() &&
         std::equal(positions.begin(), positions.end(), shape.begin());
}

Activation with_perturbed_padding(const Tensor& input, const Floats& mask, TensorStore& store) {
  const std::string bytes = input.source()->read_string(0, input.byte_size());
  const size_t size = bytes.size() / mask.size();
  const auto position = [&](size_t index) {
    return std::string_view(bytes).substr(index * size, size);
  };
  // Values of real positions are sure to be valid. Of two, one differs from any padding.
  std::vector<std::string_view> fillings;
  for (size_t index = 0; index < mask.size() && fillings.size() < 2; ++index) {
    if (mask[index] != 0 && std::ranges::count(fillings, position(index)) == 0) {
      fillings.push_back(position(index));
    }
  }
  std::string perturbed = bytes;
  for (size_t index = 0; index < mask.size() && !fillings.empty(); ++index) {
    if (mask[index] == 0) {
      perturbed.replace(index * size, size,
                        fillings[0] != position(index) ? fillings[0] : fillings.back());
    }
  }
  if (perturbed == bytes) {
    return {input};
  }
  const auto padded = static_cast<double>(std::ranges::count(mask, 0.0F));
  return {input, store.keep(input.with_source(memory_source(std::move(perturbed)))),
          1 - padded / static_cast<double>(mask.size())};
}

std::optional<std::vector<bool>> find_padding(const Activation& activation, const Floats& values,
                                              std::optional<size_t> feature_axis) {
  const Shape& shape = activation.values.shape();
  if (!activation.perturbed || values.empty()) {
    return std::vector<bool>();
  }
  if (activation.perturbed->shape() != shape) {
    return std::nullopt;
  }
  const Floats perturbed = floats_of(*activation.perturbed);
  const size_t width = feature_axis ? shape[*feature_axis] : 1;
  const size_t stride =
      feature_axis ? count_elements({shape.begin() + static_cast<std::ptrdiff_t>(*feature_axis) + 1,
                                     shape.end()})
                   : 1;
  std::vector<bool> is_padding(values.size());
  size_t real_count = 0;
  for (size_t position = 0; position < values.size() / width; ++position) {
    const size_t first = position / stride * stride * width + position % stride;
    const size_t end = first + width * stride;
    double energy = 0;
    double change = 0;
    for (size_t index = first; index < end; index += stride) {
      const double value = values[index];
      energy += value * value;
      change += (perturbed[index] - value) * (perturbed[index] - value);
    }
    const bool has_changed = change > kSmallestChange * kSmallestChange * energy;
    real_count += has_changed ? 0 : width;
    for (size_t index = first; has_changed && index < end; index += stride) {
      is_padding[index] = true;
    }
  }
  const double expected = activation.real_share * static_cast<double>(values.size());
  if (static_cast<double>(real_count) < expected / 2) {
    return std::nullopt;
  }
  return is_padding;
}

}  // namespace graftwork::calibration
