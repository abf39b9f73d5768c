#pragma once

#include <span>
#include <vector>

#include "graftwork/tensor/dtype.h"
#include "internal/kernels/quantize.h"

// The values that the weights of an ONNX model are rounded to: (code - zero) * step.
namespace graftwork::quant {

struct Grid {
  enum class Rule : uint8_t {
    Positive,       ///< No zero point, and positive steps.
    SignedExtreme,  ///< The largest magnitude gets the least code, so a step may be negative.
    Asymmetric,
  };

  kernels::CodeFormat codes = kernels::CodeFormat::Int8;
  Rule rule = Rule::Positive;
  float least = -127;
  float most = 127;
  int64_t group = 0;  ///< Neighbours in a row that share a step; 0 for the whole row.
  DType scale_type = DType::Float32;

  /// For whole rows of int8. Without VNNI, x86 multiplies two neighbours by a uint8 each and adds
  /// them in 16 bits, so the codes at 2i and 2i + 1 may sum to at most `kLargestPair`.
  bool limits_pairs = false;

  static constexpr float kLargestPair = 128;

  unsigned bits() const { return bits_of(codes); }
  bool has_zeros() const { return rule == Rule::Asymmetric; }
  int64_t group_in(int64_t width) const { return group != 0 ? group : width; }
  int64_t groups_in(int64_t width) const { return (width - 1) / group_in(width) + 1; }

  /// The value on the grid that is nearest.
  float nearest(float value, float step, float zero) const;

  auto operator<=>(const Grid&) const = default;
};

/// Offset integers of 4 or 8 bits in groups, as ONNX Runtime's own operators take them.
Grid block_grid(unsigned bits, int64_t group, DType scale_type,
                Grid::Rule rule = Grid::Rule::SignedExtreme);

/// One of each for every group, row by row.
struct Scales {
  std::vector<float> steps;
  std::vector<float> zeros;
};

/// The extremes of each group of `group` values, as `kernels::find_ranges` has them. With
/// `limits_pairs`, of the pairs' sums too.
void find_extremes(const Grid& grid, std::span<const float> values, size_t group,
                   std::span<float> lows, std::span<float> highs);

/// For groups with those extremes, which lie around 0. The steps are exact in the scale type, and
/// none is 0.
void fit_scales(const Grid& grid, std::span<const float> lows, std::span<const float> highs,
                std::span<float> steps, std::span<float> zeros);

/// For whole rows of that width, with each group's extremes shrunk by that factor.
Scales fit_rows(const Grid& grid, std::span<const float> rows, int64_t width, float shrink = 1);

/// Replaces each value with the nearest on the grid. `scales` are those of these rows.
void round_rows(const Grid& grid, const Scales& scales, int64_t width, std::span<float> rows);

}  // namespace graftwork::quant
