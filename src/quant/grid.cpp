#include "internal/quant/grid.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "internal/base/scratch.h"
#include "internal/tensor/rows.h"

namespace graftwork::quant {
namespace {

void round_to_type(DType dtype, std::span<float> values) {
  if (dtype != DType::Float32) {
    const kernels::FloatFormat format = float_format(dtype).value_or(kernels::FloatFormat());
    const Scratch narrow(values.size() * 2);
    kernels::narrow_floats(values, format, narrow.bytes());
    kernels::widen_floats(format, narrow.bytes(), values);
  }
}

}  // namespace

float Grid::nearest(float value, float step, float zero) const {
  const float code = std::clamp(value / step + zero, least, most);
  if (codes != kernels::CodeFormat::Float8) {
    return (std::rint(code) - zero) * step;
  }
  constexpr DType kType = DType::Float8E4M3FN;
  return static_cast<float>(
             decode_element(kType, round_to_float(kType, code, Overflow::Saturate))) *
         step;
}

Grid block_grid(unsigned bits, int64_t group, DType scale_type, Grid::Rule rule) {
  const auto half = static_cast<float>(1U << (bits - 1));
  return {bits == 4 ? kernels::CodeFormat::OffsetInt4 : kernels::CodeFormat::OffsetInt8,
          rule,
          -half,
          half - 1,
          group,
          scale_type};
}

void find_extremes(const Grid& grid, std::span<const float> values, size_t group,
                   std::span<float> lows, std::span<float> highs) {
  kernels::find_ranges(values, group, lows, highs);
  for (size_t index = 0; grid.limits_pairs && index < lows.size(); ++index) {
    highs[index] =
        std::max(highs[index], kernels::find_largest_pair(values.subspan(index * group, group)));
  }
}

void fit_scales(const Grid& grid, std::span<const float> lows, std::span<const float> highs,
                std::span<float> steps, std::span<float> zeros) {
  // With so few codes, it pays to round the extremes as coarsely as the other values.
  const float slack = grid.bits() == 4 ? 0.5F : 0;
  for (size_t index = 0; index < steps.size(); ++index) {
    const float low = lows[index];
    const float high = highs[index];
    if (grid.rule == Grid::Rule::Positive) {
      steps[index] = std::max(high / (grid.most + slack), low / (grid.least - slack));
    } else if (grid.rule == Grid::Rule::SignedExtreme) {
      const std::array extremes = {low, high};  // A branch here would be a coin toss.
      steps[index] = extremes[high > -low ? 1 : 0] / grid.least;
    } else {
      steps[index] = high / (grid.most - grid.least) - low / (grid.most - grid.least);
    }
  }
  round_to_type(grid.scale_type, steps);
  const float smallest = grid.scale_type == DType::Float16 ? 0x1p-24F : 0x1p-60F;
  for (size_t index = 0; index < steps.size(); ++index) {
    steps[index] = std::abs(steps[index]) < smallest ? smallest : steps[index];
    zeros[index] = grid.has_zeros()
                       ? std::min(std::rint(grid.least - lows[index] / steps[index]), grid.most)
                       : 0;
  }
}

Scales fit_rows(const Grid& grid, std::span<const float> rows, int64_t width, float shrink) {
  const size_t groups = grid.groups_in(width);
  const size_t count = rows.size() / width;
  std::vector<float> lows(count * groups);
  std::vector<float> highs(lows.size());
  for (size_t row = 0; row < count; ++row) {
    find_extremes(grid, rows.subspan(row * width, width), grid.group_in(width),
                  std::span(lows).subspan(row * groups, groups),
                  std::span(highs).subspan(row * groups, groups));
  }
  kernels::multiply_floats(lows, {&shrink, 1});
  kernels::multiply_floats(highs, {&shrink, 1});
  Scales scales = {std::vector<float>(lows.size()), std::vector<float>(lows.size())};
  fit_scales(grid, lows, highs, scales.steps, scales.zeros);
  return scales;
}

void round_rows(const Grid& grid, const Scales& scales, int64_t width, std::span<float> rows) {
  const size_t groups = grid.groups_in(width);
  const Scratch codes(width);
  for (size_t row = 0; row < rows.size() / width; ++row) {
    const std::span values = rows.subspan(row * width, width);
    const std::span steps = std::span(scales.steps).subspan(row * groups, groups);
    const std::span zeros =
        std::span(scales.zeros).subspan(row * groups, grid.has_zeros() ? groups : 0);
    kernels::encode_codes({grid.codes}, values, grid.group_in(width), steps, zeros, codes.bytes());
    kernels::decode_codes(grid.codes, codes.bytes(), grid.group_in(width), steps, zeros, values);
  }
}

}  // namespace graftwork::quant
