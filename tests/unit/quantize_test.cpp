// The quantizing kernels against scalar ones, on every instruction set.

#include "internal/kernels/quantize.h"

#include <bit>
#include <numeric>

#include "helpers.h"

namespace graftwork {
namespace {

using kernels::CodeFormat;
using kernels::FloatFormat;
using kernels::Quantization;
using kernels::ScaleRule;

constexpr std::array kCodeFormats = {CodeFormat::Int8, CodeFormat::OffsetInt8,
                                     CodeFormat::OffsetInt4, CodeFormat::Float8,
                                     CodeFormat::Float4};
constexpr std::array kWeightFormats = {FloatFormat::BFloat16, FloatFormat::Float16,
                                       FloatFormat::Float32};

DType type_of(FloatFormat format) {
  const DType half = format == FloatFormat::Float16 ? DType::Float16 : DType::BFloat16;
  return format == FloatFormat::Float32 ? DType::Float32 : half;
}

float rounded(DType dtype, float value, Overflow overflow = Overflow::ToInfinity) {
  return static_cast<float>(decode_element(dtype, round_to_float(dtype, value, overflow)));
}

/// Each finite value of a 16-bit type; those of bfloat16 for float32.
std::vector<float> every_value(FloatFormat format) {
  std::vector<float> values;
  for (uint64_t code = 0; code <= 0xFFFF; ++code) {
    const DType dtype = format == FloatFormat::Float16 ? DType::Float16 : DType::BFloat16;
    if (const double value = decode_element(dtype, code); std::isfinite(value)) {
      values.push_back(static_cast<float>(value));
    }
  }
  return values;
}

uint8_t scalar_code(CodeFormat format, float quotient) {
  if (format == CodeFormat::Float8) {
    return static_cast<uint8_t>(round_to_float(DType::Float8E4M3FN, quotient, Overflow::Saturate));
  }
  if (format == CodeFormat::Float4) {
    return static_cast<uint8_t>(
        round_to_float(DType::Float4E2M1, quotient == 0 ? 0 : quotient, Overflow::Saturate) << 4);
  }
  const float limit = format == CodeFormat::OffsetInt4 ? 8 : 128;
  const float whole = std::nearbyint(std::clamp(quotient, -limit, limit - 1));
  const int code = static_cast<int>(format == CodeFormat::Int8 ? whole : whole + limit);
  return static_cast<uint8_t>(code << (8 - bits_of(format)));
}

double scalar_value(CodeFormat format, uint8_t code) {
  switch (format) {
    case CodeFormat::Float8:
      return decode_element(DType::Float8E4M3FN, code);
    case CodeFormat::Float4:
      return decode_element(DType::Float4E2M1, code >> 4);
    case CodeFormat::Int8:
      return decode_element(DType::Int8, code);
    default:
      return format == CodeFormat::OffsetInt8 ? code - 128 : (code >> 4) - 8;
  }
}

void expect_scalar_codes(const Quantization& how, const std::vector<float>& values, float step,
                         float zero) {
  const DType dtype = type_of(how.weight_format);
  std::vector<uint8_t> expected;
  for (const float value : values) {
    const float quotient = rounded(dtype, value / step);
    expected.push_back(
        scalar_code(how.codes, zero != 0 ? rounded(dtype, quotient + zero) : quotient));
  }
  test::on_each_target([&] {
    std::vector<uint8_t> codes(values.size());
    kernels::encode_codes(how, values, values.size(), {&step, 1}, {&zero, zero != 0 ? 1U : 0U},
                          std::as_writable_bytes(std::span(codes)));
    const auto [wrong, right] = std::ranges::mismatch(codes, expected);
    ASSERT_TRUE(wrong == codes.end()) << values[wrong - codes.begin()] << " / " << step;
  });
}

TEST(Quantize, EncodeEveryValueAsTheScalarKernelDoes) {
  for (const FloatFormat weights : kWeightFormats) {
    std::vector<float> values = every_value(weights);
    values.pop_back();  // For a last vector that is not full.
    for (const CodeFormat codes : kCodeFormats) {
      for (const float step : {1.0F, 0.01171875F}) {
        expect_scalar_codes({codes, ScaleRule::Symmetric, weights}, values, step, 0);
      }
    }
    expect_scalar_codes({CodeFormat::OffsetInt4, ScaleRule::Asymmetric, weights}, values, 0.375F,
                        -3);
  }
}

TEST(Quantize, DecodeEveryCodeInGroups) {
  std::vector<uint8_t> codes(256 + 5);
  std::iota(codes.begin(), codes.end(), 0);
  std::vector<float> steps(17);
  std::iota(steps.begin(), steps.end(), 0.5F);
  test::on_each_target([&] {
    for (const CodeFormat format : kCodeFormats) {
      std::vector<float> values(codes.size());
      kernels::decode_codes(format, std::as_bytes(std::span(codes)), 16, steps, steps, values);
      for (size_t at = 0; at < codes.size(); ++at) {
        const double expected = (scalar_value(format, codes[at]) - steps[at / 16]) * steps[at / 16];
        ASSERT_TRUE(std::isnan(expected) ? std::isnan(values[at])
                                         : values[at] == static_cast<float>(expected))
            << at;
      }
    }
  });
}

/// The scale and the zero point.
std::pair<float, float> scalar_scale(const Quantization& how, float low, float high) {
  const DType dtype = type_of(how.weight_format);
  const int half_mantissa_bits = dtype == DType::Float16 ? 10 : 7;
  const float epsilon = std::ldexp(1.0F, dtype == DType::Float32 ? -23 : -half_mantissa_bits);
  if (how.rule == ScaleRule::PowerOfTwo) {
    const bool is_half = dtype == DType::Float16;
    const int exponent =
        high == 0 ? -200
                  : std::ilogb(high) + (std::scalbn(high, -std::ilogb(high)) >= 1.75F ? 1 : 0);
    return {is_half && high < 0x3p-16F
                ? 1
                : std::ldexp(1.0F, std::clamp(exponent - 2, is_half ? -16 : -127, 125)),
            0};
  }
  if (how.rule == ScaleRule::Float8) {
    const float scale = rounded(DType::Float8E4M3FN, rounded(dtype, high / 6) * how.global_scale,
                                Overflow::Saturate);
    return {scale != 0 ? scale : 0.125F, 0};
  }
  if (how.rule == ScaleRule::Symmetric) {
    const float scale = rounded(dtype, high / 127.5F);
    return {scale != 0 ? scale : epsilon, 0};
  }
  const float scale = rounded(dtype, rounded(dtype, high - low) / 15);
  const float zero = scale == 0 && low == 0 ? 0 : rounded(dtype, -8 - rounded(dtype, low / scale));
  return {scale != 0 ? scale : epsilon, std::nearbyint(std::clamp(zero, -8.0F, 7.0F))};
}

TEST(Quantize, ChooseTheScaleOfEveryMagnitude) {
  for (const FloatFormat weights : kWeightFormats) {
    std::vector<float> highs = every_value(weights);
    std::erase_if(highs, [](float value) { return std::signbit(value) || value > 3e38F; });
    std::vector<float> lows;
    for (const float high : highs) {
      lows.push_back(
          high > 1e4F ? 0
                      : -rounded(type_of(weights), high * static_cast<float>(lows.size() % 7) / 3));
    }
    for (const Quantization how :
         {Quantization{CodeFormat::Int8, ScaleRule::Symmetric, weights},
          Quantization{CodeFormat::OffsetInt4, ScaleRule::Asymmetric, weights},
          Quantization{CodeFormat::Float4, ScaleRule::Float8, weights, 300},
          Quantization{CodeFormat::Float4, ScaleRule::PowerOfTwo, weights}}) {
      test::on_each_target([&] {
        std::vector<float> scales(highs.size());
        std::vector<float> steps(highs.size());
        std::vector<float> zeros(highs.size());
        kernels::choose_scales(how, lows, highs, {scales, steps, zeros});
        for (size_t at = 0; at < highs.size(); ++at) {
          ASSERT_EQ(std::pair(scales[at], zeros[at]), scalar_scale(how, lows[at], highs[at]))
              << highs[at];
          ASSERT_EQ(steps[at], scales[at] / how.global_scale);
        }
      });
    }
  }
}

std::vector<float> normal_values(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  return values;
}

TEST(Quantize, FindTheLargestSumOfNeighbours) {
  const std::vector<float> values = normal_values(70, 2);
  test::on_each_target([&] {
    float expected = 0;
    for (size_t count = 0; count <= values.size(); ++count) {
      if (count != 0 && count % 2 == 0) {
        expected = std::max(expected, std::abs(values[count - 2] + values[count - 1]));
      }
      EXPECT_EQ(kernels::find_largest_pair(std::span(values).first(count)), expected) << count;
    }
  });
}

TEST(Quantize, FindTheExtremesOfGroupsAndSumTheErrors) {
  const std::vector<float> values = normal_values(203, 1);
  test::on_each_target([&] {
    std::array<std::array<float, 5>, 3> found{};
    auto& [magnitudes, lows, highs] = found;
    kernels::find_magnitudes(values, 48, magnitudes);
    kernels::find_ranges(values, 48, lows, highs);
    std::vector<uint8_t> codes(values.size());
    const kernels::SquareSums sums = kernels::encode_codes(
        {CodeFormat::Float4}, values, 48, magnitudes, {}, std::as_writable_bytes(std::span(codes)));
    std::array<std::array<float, 5>, 3> expected{};
    double errors = 0;
    for (size_t at = 0; at < values.size(); ++at) {
      expected[0].at(at / 48) = std::max(expected[0].at(at / 48), std::abs(values[at]));
      expected[1].at(at / 48) = std::min(expected[1].at(at / 48), values[at]);
      expected[2].at(at / 48) = std::max(expected[2].at(at / 48), values[at]);
      errors += std::pow(
          values[at] - scalar_value(CodeFormat::Float4, codes[at]) * magnitudes.at(at / 48), 2);
    }
    EXPECT_EQ(found, expected);
    EXPECT_NEAR(sums.errors, errors, 1e-3);
    EXPECT_NEAR(sums.values, std::inner_product(values.begin(), values.end(), values.begin(), 0.0),
                1e-3);
  });
}

TEST(Quantize, FindTheLargestStoredMagnitude) {
  test::on_each_target([&] {
    for (const FloatFormat format : kWeightFormats) {
      for (const size_t place : {0, 70, 130}) {
        std::vector<float> values = normal_values(131, 6);
        values[place] = -96;
        std::vector<std::byte> stored(values.size() * bits_of(type_of(format)) / 8);
        kernels::narrow_floats(values, format, stored);
        EXPECT_EQ(kernels::find_largest_magnitude(format, stored), 96);
      }
    }
  });
}

TEST(Quantize, ExtractEachFieldOfAWord) {
  std::vector<uint32_t> words(37);
  std::ranges::generate(words, std::mt19937(2));
  test::on_each_target([&] {
    for (const unsigned bits : {4, 8}) {
      for (unsigned shift = 0; shift < 32; shift += bits) {
        std::vector<uint8_t> fields(words.size());
        kernels::extract_fields(std::as_bytes(std::span(words)), shift, bits,
                                std::as_writable_bytes(std::span(fields)));
        for (size_t at = 0; at < words.size(); ++at) {
          ASSERT_EQ(fields[at], (words[at] >> shift) % (1U << bits) << (8 - bits));
        }
      }
    }
  });
}

TEST(Quantize, AddWeightedRowsWithTheScalarRoundings) {
  constexpr size_t kWidth = 150;
  const std::vector<float> weights = normal_values(3, 3);
  const std::vector<float> rows = normal_values(3 * kWidth, 4);
  std::vector<float> expected = normal_values(kWidth, 5);
  for (size_t at = 0; at < rows.size(); ++at) {
    expected[at % kWidth] += rounded(DType::Float32, weights[at / kWidth] * rows[at]);
  }
  test::on_each_target([&] {
    std::vector<float> sums = normal_values(kWidth, 5);
    kernels::add_weighted_rows(weights, rows, sums);
    EXPECT_EQ(sums, expected);
  });
}

}  // namespace
}  // namespace graftwork
