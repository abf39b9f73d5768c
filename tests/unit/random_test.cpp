#include "internal/kernels/random.h"

#include <cstring>
#include <numbers>
#include <numeric>

#include "graftwork/tensor/random.h"
#include "helpers.h"

namespace graftwork::test {
namespace {

uint32_t scalar_random_word(uint64_t key, uint32_t index) {
  uint32_t word = static_cast<uint32_t>(key) + index;
  word = (word ^ word >> 16) * 0x85EBCA6BU ^ static_cast<uint32_t>(key >> 32);
  word = (word ^ word >> 13) * 0xC2B2AE35U;
  return word ^ word >> 16;
}

TEST(Random, BitsMatchTheScalarOracleOnEveryTarget) {
  constexpr uint64_t kKey = 0x12345678FFFFFFF0;
  on_each_target([] {
    for (const size_t count : {1, 15, 16, 17, 100}) {
      std::vector<uint32_t> words(count);
      kernels::fill_random_bits(kKey, std::as_writable_bytes(std::span(words)));
      for (uint32_t index = 0; index < count; ++index) {
        ASSERT_EQ(words[index], scalar_random_word(kKey, index));
      }
    }
  });
}

TEST(Random, EveryLevelIsScaledAsByTheScalarOracleOnEveryTarget) {
  std::vector<int16_t> levels(65535);  // Odd, so that there is a tail.
  std::iota(levels.begin(), levels.end(), int16_t{-32768});
  for (const auto& [dtype, format] : {std::pair{DType::Float32, kernels::FloatFormat::Float32},
                                      {DType::Float16, kernels::FloatFormat::Float16},
                                      {DType::BFloat16, kernels::FloatFormat::BFloat16}}) {
    // The first makes subnormal halves, and the last makes exact ties.
    for (const auto& [shift, step] : {std::pair{0, 1.1e-7F}, {655360, 1.5e-6F}, {0, 0x1p-16F}}) {
      std::vector<double> numbers;
      for (const int16_t level : levels) {
        numbers.push_back(static_cast<float>(2 * level + 1 + shift) * step);
      }
      const std::string expected = all_bytes(Tensor::from_numbers(dtype, {65535}, numbers));
      on_each_target([&] {
        std::string out(expected.size(), '?');
        kernels::scale_random_bits(std::as_bytes(std::span(levels)), shift, step, format,
                                   writable_bytes_of(out));
        EXPECT_TRUE(out == expected) << name_of(dtype) << " step " << step;
      });
    }
  }
}

TEST(Random, AnyRangeReadsTheSame) {
  std::mt19937 random(1);
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float64, DType::Int4}) {
    const Tensor tensor = random_tensor(dtype, {100001}, {.radius = 5}, 7, "w");
    const std::string whole = all_bytes(tensor);
    for (int round = 0; round < 50; ++round) {
      const size_t offset = random() % whole.size();
      const size_t length = random() % (whole.size() - offset + 1);
      ASSERT_TRUE(tensor.source()->read_string(offset, length) == whole.substr(offset, length));
    }
  }
}

TEST(Random, DependsOnSeedAndName) {
  const auto bytes = [](uint64_t seed, std::string_view name) {
    return all_bytes(random_tensor(DType::Float16, {64}, {}, seed, name));
  };
  EXPECT_EQ(bytes(1, "a"), bytes(1, "a"));
  EXPECT_NE(bytes(1, "a"), bytes(2, "a"));
  EXPECT_NE(bytes(1, "a"), bytes(1, "b"));
}

TEST(Random, HasTheAskedMomentsAndNoCorrelation) {
  constexpr size_t kCount = 200000;
  for (const DType dtype : {DType::Float32, DType::Float16, DType::Float64, DType::Int8}) {
    std::vector<double> values =
        random_tensor(dtype, {kCount}, {.center = 20, .radius = 60}, 0, "w")
            .leading_numbers(kCount);
    for (double& value : values) {
      value = (value - 20) / (60 / std::numbers::sqrt3);
    }
    const auto mean_product = [&](size_t lag) {
      return std::inner_product(values.begin() + static_cast<ptrdiff_t>(lag), values.end(),
                                values.begin(), 0.0) /
             kCount;
    };
    EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / kCount, 0, 0.01);
    EXPECT_NEAR(mean_product(0), 1, 0.01);
    for (const size_t lag : {1, 2, 4, 2048, 4096, 8192, 16384}) {
      EXPECT_NEAR(mean_product(lag), 0, 0.01) << name_of(dtype) << " lag " << lag;
    }
  }
}

TEST(Random, StaysFiniteAndClearsPadding) {
  for (const double value :
       random_tensor(DType::Float16, {999}, {.radius = 1e9}, 0, "w").leading_numbers(999)) {
    ASSERT_TRUE(std::isfinite(value));
  }
  EXPECT_EQ(all_bytes(random_tensor(DType::UInt4, {3}, {.center = 15, .radius = 0}, 0, "w")),
            "\xFF\x0F");
}

}  // namespace
}  // namespace graftwork::test
