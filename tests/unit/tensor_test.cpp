#include "helpers.h"
#include "internal/tensor/rope.h"
#include "internal/tensor/window.h"

namespace graftwork::test {
namespace {

TEST(DType, LargestValuesAreThoseOfTheSpecifications) {
  EXPECT_EQ(largest_value(DType::Float16), 65504);
  EXPECT_EQ(largest_value(DType::Float8E4M3FN), 448);
  EXPECT_EQ(largest_value(DType::Float8E4M3FNUZ), 240);
  EXPECT_EQ(largest_value(DType::Float8E5M2), 57344);
  EXPECT_EQ(largest_value(DType::Float8E5M2FNUZ), 57344);
  EXPECT_EQ(largest_value(DType::Float4E2M1), 6);
  EXPECT_EQ(largest_value(DType::Float6E2M3), 7.5);
  EXPECT_EQ(largest_value(DType::Float6E3M2), 28);
  EXPECT_EQ(largest_value(DType::Float8E8M0), 0x1p127);
  EXPECT_EQ(largest_value(DType::Int4), 7);
  EXPECT_EQ(largest_value(DType::UInt2), 3);
  EXPECT_EQ(largest_value(DType::UInt32), 4294967295.0);
}

TEST(DType, EveryFiniteCodeOfASmallTypeSurvivesDecodingAndEncoding) {
  for (int32_t number = 1; number <= static_cast<int32_t>(DType::Float6E3M2); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (bits_of(dtype) == 0 || bits_of(dtype) > 16 || dtype == DType::Bool) {
      continue;
    }
    for (uint64_t code = 0; code < uint64_t{1} << bits_of(dtype); ++code) {
      const double value = decode_element(dtype, code);
      if (std::isfinite(value)) {
        ASSERT_EQ(encode_element(dtype, value), value == 0 ? 0 : code) << name_of(dtype);
      }
    }
  }
}

TEST(Tensor, ChecksItsShapeAgainstItsBytes) {
  EXPECT_EQ(Tensor(DType::Int4, {3}, memory_source("ab")).byte_size(), 2);
  EXPECT_EQ(Tensor(DType::Float16, {1 << 20, 1 << 20}, nullptr).byte_size(), uint64_t{1} << 41);
  EXPECT_ERROR(Tensor(DType::Float32, {2}, memory_source("abc")), "holds 3 bytes");
  EXPECT_ERROR(Tensor(DType::Float32, {-1}, nullptr), "negative");
  EXPECT_ERROR(Tensor(DType::Float32, {int64_t{1} << 32, int64_t{1} << 32}, nullptr), "limit");
  EXPECT_ERROR(Tensor(DType::Float32, {0, int64_t{1} << 62, 8}, nullptr), "limit");
  EXPECT_ERROR(Tensor(DType::Float32, Shape(65, 1), nullptr), "rank 65");
  EXPECT_ERROR(Tensor(DType::Float32, {2}, nullptr).source(), "stripped");
}

TEST(Tensor, HoldsSmallValues) {
  const std::vector<double> numbers = {-8, 7, -1};
  const Tensor packed = Tensor::from_numbers(DType::Int4, {3}, numbers);
  EXPECT_EQ(all_bytes(packed), "\x78\x0F");
  EXPECT_EQ(packed.leading_numbers(9), numbers);
  EXPECT_EQ(Tensor::from_numbers(DType::Int32, {3}, numbers).leading_integers(2),
            std::vector<int64_t>({-8, 7}));
  const std::vector<std::string> strings = {"one", "", "three"};
  EXPECT_EQ(Tensor::from_strings({3}, strings).leading_strings(9), strings);
}

TEST(Window, CopiesOnlyWhatIsNotInMemory) {
  const std::string text = "abcdef";
  const SourcePtr resident = borrowed_source(bytes_of(text), nullptr);
  EXPECT_EQ(Window(*resident, 2, 3).bytes().data(), &bytes_of(text)[2]);
  const SourcePtr computed = slice_source(resident, 1, 5);
  EXPECT_TRUE(std::ranges::equal(Window(*computed, 1, 3).bytes(), bytes_of(text).subspan(2, 3)));
  EXPECT_ERROR(Window(*resident, 4, 3), "outside");
}

TEST(CopyToMemory, FillsBuffersOfAnySizeAndAlignment) {
  std::mt19937 random(0);
  const std::string expected = random_bytes(random, size_t{7} << 20, false);
  const SourcePtr whole = memory_source(expected);
  std::string actual(expected.size(), '?');
  std::vector<SourcePtr> sources;
  std::vector<Bytes> buffers;
  size_t start = 0;
  for (const size_t end : {size_t{0}, size_t{1}, size_t{5'000'003}, expected.size()}) {
    sources.push_back(slice_source(whole, start, end - start));
    buffers.push_back(writable_bytes_of(actual).subspan(start, end - start));
    start = end;
  }
  copy_to_memory(sources, buffers, {});
  EXPECT_TRUE(actual == expected);
}

TEST(Rope, ReadsAcrossItsPieces) {
  Rope inner;
  inner.append(slice_source(memory_source("..cde.."), 2, 3));
  inner.append("f");
  Rope rope;
  rope.append("ab");
  rope.append(memory_source(""));
  rope.append(std::move(inner));
  rope.pad_to(4);
  const SourcePtr joined = std::move(rope).finish();
  const std::string expected("abcdef\0\0", 8);
  for (size_t offset = 0; offset <= 8; ++offset) {
    for (size_t length = 0; offset + length <= 8; ++length) {
      ASSERT_EQ(joined->read_string(offset, length), expected.substr(offset, length));
    }
  }
  EXPECT_ERROR(joined->read_string(7, 2), "outside");
  EXPECT_ERROR(slice_source(joined, UINT64_MAX, 2), "outside");
}

}  // namespace
}  // namespace graftwork::test
