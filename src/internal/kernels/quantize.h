#pragma once

#include <cstdint>
#include <span>

#include "internal/kernels/floats.h"

// Quantizes runs of floats in groups of `group` neighbours, the last of which may be shorter. Each
// step rounds to the weight's own format, as PyTorch does, so the codes are llm-compressor's.
namespace graftwork::kernels {

/// A code takes a byte, and one of 4 bits the top of it, as `pack_elements` wants.
enum class CodeFormat : uint8_t {
  Int8,
  OffsetInt8,  ///< Plus 128.
  OffsetInt4,  ///< Plus 8.
  Float8,      ///< E4M3, with no infinity.
  Float4,      ///< E2M1.
};

constexpr unsigned bits_of(CodeFormat format) {
  return format == CodeFormat::OffsetInt4 || format == CodeFormat::Float4 ? 4 : 8;
}

enum class ScaleRule : uint8_t {
  Symmetric,   ///< The largest magnitude gets the largest code.
  Asymmetric,  ///< The range gets all codes, around a zero point.
  Float8,      ///< As `Symmetric`, times a global scale, in E4M3.
  PowerOfTwo,
};

struct Quantization {
  CodeFormat codes = CodeFormat::Int8;
  ScaleRule rule = ScaleRule::Symmetric;
  FloatFormat weight_format = FloatFormat::Float32;
  float global_scale = 1;
};

/// Each group's largest magnitude, which is NaN if it holds one.
void find_magnitudes(std::span<const float> values, size_t group, std::span<float> magnitudes);

/// The same for all of some stored elements.
float find_largest_magnitude(FloatFormat format, ConstBytes elements);

/// Each group's extremes, widened to hold 0.
void find_ranges(std::span<const float> values, size_t group, std::span<float> lows,
                 std::span<float> highs);

/// The largest magnitude of a sum of the values at 2i and 2i + 1.
float find_largest_pair(std::span<const float> values);

/// One number of each for a group. A value is (code - zero) * step.
struct GroupScales {
  std::span<float> scales;  ///< As they are stored.
  std::span<float> steps;
  std::span<float> zeros;
};

/// `highs` are magnitudes, and `lows` is unused, unless the rule is `Asymmetric`.
void choose_scales(const Quantization& how, std::span<const float> lows,
                   std::span<const float> highs, const GroupScales& result);

struct SquareSums {
  float errors = 0;
  float values = 0;
};

/// A code for each value.
SquareSums encode_codes(const Quantization& how, std::span<const float> values, size_t group,
                        std::span<const float> steps, std::span<const float> zeros, Bytes codes);

/// (code - zero) * step. `zeros` may be empty.
void decode_codes(CodeFormat format, ConstBytes codes, size_t group, std::span<const float> steps,
                  std::span<const float> zeros, std::span<float> values);

/// The `bits` from bit `shift` on of each 32-bit word, in the top of a byte.
void extract_fields(ConstBytes words, unsigned shift, unsigned bits, Bytes fields);

}  // namespace graftwork::kernels
