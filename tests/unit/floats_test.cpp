// Conversions, scaling and measurements, against scalar oracles.

#include <numeric>

#include "graftwork/tensor/measure.h"
#include "helpers.h"
#include "internal/kernels/floats.h"
#include "internal/tensor/cast.h"

namespace graftwork {
namespace {

using kernels::FloatFormat;

constexpr std::array<std::pair<DType, FloatFormat>, 2> kHalves = {
    {{DType::Float16, FloatFormat::Float16}, {DType::BFloat16, FloatFormat::BFloat16}}};

bool are_same(double left, double right) {
  return std::isnan(left) ? std::isnan(right)
                          : left == right && std::signbit(left) == std::signbit(right);
}

/// Each value of the type, the midpoints between them, and the floats next to both.
std::vector<float> awkward_floats(DType dtype) {
  std::vector<float> values = {1e30F, -1e30F, 65519.0F, 65520.0F, 1e-30F, 3.4e38F};
  for (uint64_t code = 0; code < 0xFFFF; ++code) {
    const double value = decode_element(dtype, code);
    for (const double point : {value, value / 2 + decode_element(dtype, code + 1) / 2}) {
      const auto single = static_cast<float>(point);
      values.insert(values.end(),
                    {single, std::nextafter(single, 0.0F), std::nextafter(single, 2 * single)});
    }
  }
  return values;
}

TEST(Floats, WidenEveryHalfExactly) {
  std::vector<uint16_t> codes(0xFFFF);
  std::iota(codes.begin(), codes.end(), 1);
  test::on_each_target([&] {
    for (const auto& [dtype, format] : kHalves) {
      std::vector<float> values(codes.size());
      kernels::widen_floats(format, std::as_bytes(std::span(codes)), values);
      for (size_t index = 0; index < codes.size(); ++index) {
        ASSERT_TRUE(are_same(values[index], decode_element(dtype, codes[index]))) << codes[index];
      }
    }
  });
}

TEST(Floats, NarrowAsTheScalarRoundingDoes) {
  for (const auto& [dtype, format] : kHalves) {
    const std::vector<float> values = awkward_floats(dtype);
    test::on_each_target([&] {
      std::vector<uint16_t> codes(values.size());
      kernels::narrow_floats(values, format, std::as_writable_bytes(std::span(codes)));
      for (size_t index = 0; index < values.size(); ++index) {
        const uint64_t expected = round_to_float(dtype, values[index], Overflow::ToInfinity);
        ASSERT_TRUE(are_same(decode_element(dtype, codes[index]), decode_element(dtype, expected)))
            << values[index];
      }
    });
  }
}

TEST(Floats, ClampAndMultiplyAsScalarCodeDoes) {
  test::on_each_target([] {
    for (size_t count = 1; count < 70; ++count) {
      std::mt19937 random(count);
      std::vector<float> values(count);
      std::ranges::generate(values, [&] { return static_cast<float>(random() % 21) - 10; });
      values[random() % count] = count % 2 == 0 ? -INFINITY : NAN;
      const std::vector<float> factors(values.rbegin(), values.rend());
      std::vector<float> clamped = values;
      std::vector<float> each = values;
      std::vector<float> all = values;
      const auto outside = std::ranges::count_if(
          values, [](float value) { return std::isfinite(value) && std::abs(value) > 7; });
      EXPECT_EQ(kernels::clamp_floats(clamped, 7), outside);
      kernels::multiply_floats(each, factors);
      kernels::multiply_floats(all, std::vector{0.3F});
      for (size_t index = 0; index < count; ++index) {
        const float value = values[index];
        ASSERT_TRUE(are_same(clamped[index],
                             std::isfinite(value) ? std::clamp(value, -7.0F, 7.0F) : value));
        ASSERT_TRUE(are_same(each[index], value * factors[index]));
        ASSERT_TRUE(are_same(all[index], value * 0.3F));
      }
    }
  });
}

TEST(Cast, AnyRangeIsAPartOfTheWhole) {
  constexpr std::array kTypes = {DType::Float32, DType::Float16, DType::Int64,
                                 DType::UInt4,   DType::Int2,    DType::Float8E5M2};
  std::mt19937 random(1);
  for (const DType from : kTypes) {
    for (const DType to : kTypes) {
      const Shape shape = {static_cast<int64_t>(1 + random() % 5000)};
      const Tensor tensor(
          from, shape,
          memory_source(test::random_bytes(random, dense_byte_size(from, shape), false)));
      const Tensor cast = cast_tensor(tensor, to);
      const std::string whole = test::all_bytes(cast);
      for (int round = 0; round < 20; ++round) {
        const size_t offset = random() % whole.size();
        const size_t length = random() % (whole.size() - offset + 1);
        ASSERT_EQ(cast.source()->read_string(offset, length), whole.substr(offset, length));
      }
    }
  }
}

TEST(Cast, ScalingCyclesThroughTheFactors) {
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    for (const uint64_t run : {1, 3, 3000}) {
      const std::vector<double> factors = {2, -1, 0.5, 4, 8};
      const Tensor tensor = Tensor::from_numbers(dtype, {20000}, std::vector<double>(20000, 3));
      const std::vector<double> scaled = scale_tensor(tensor, factors, run).leading_numbers(20000);
      for (size_t index = 0; index < scaled.size(); ++index) {
        ASSERT_EQ(scaled[index], 3 * factors[index / run % factors.size()]);
      }
    }
  }
}

TEST(Measure, LargeIntegersDifferByTheirLastBit) {
  const Tensor left = Tensor::from_integers(std::vector{INT64_MAX, int64_t{1}});
  const Tensor right = Tensor::from_integers(std::vector{INT64_MAX - 1, int64_t{1}});
  EXPECT_EQ(compare_tensors(left, right, {.relative = 0.1}).differing, 1);
  EXPECT_EQ(compare_tensors(left, left).differing, 0);
}

}  // namespace
}  // namespace graftwork
