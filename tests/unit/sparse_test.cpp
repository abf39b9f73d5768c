#include <cstring>

#include "graftwork/sparse/compress.h"
#include "helpers.h"
#include "internal/kernels/bitmask.h"
#include "internal/sparse/format.h"
#include "internal/tensor/two_four.h"

namespace graftwork::test {
namespace {

/// Random elements, of which about `percent` in a hundred are not made zero.
std::string sparse_bytes(std::mt19937& random, size_t width, size_t count, size_t percent) {
  std::string bytes = random_bytes(random, width * count, false);
  for (size_t index = 0; index < count; ++index) {
    if (random() % 100 >= percent) {
      std::memset(&bytes[index * width], 0, width);
    }
  }
  return bytes;
}

/// The scalar oracle.
struct Compacted {
  Compacted(DType dtype, const std::string& in) : restored(in.size(), '\0') {
    const size_t width = bits_of(dtype) / 8;
    mask.resize((in.size() / width + 7) / 8);
    for (size_t index = 0; index < in.size() / width; ++index) {
      uint64_t code = 0;
      std::memcpy(&code, &in[index * width], width);
      if (decode_element(dtype, code) != 0) {
        mask[index / 8] = static_cast<char>(mask[index / 8] | 1 << index % 8);
        values += in.substr(index * width, width);
        restored.replace(index * width, width, in, index * width, width);
      }
    }
  }

  std::string mask;
  std::string values;
  std::string restored;
};

/// What `write` puts in a span of `size` bytes. It must touch nothing beyond.
std::string written(size_t size, const std::function<void(Bytes)>& write) {
  std::string buffer(size + 128, '#');
  write(writable_bytes_of(buffer).subspan(1, size));
  EXPECT_EQ(buffer.find_first_not_of('#', size + 1), std::string::npos);
  return buffer.substr(1, size);
}

void expect_kernels_agree(DType dtype, const std::string& in) {
  const kernels::ElementFormat format = element_format_of(dtype).value_or(kernels::ElementFormat());
  const Compacted oracle(dtype, in);
  const ConstBytes mask = bytes_of(oracle.mask);
  const auto make_mask = [&](Bytes out) { kernels::mask_nonzeros(format, bytes_of(in), out); };
  const auto compact = [&](Bytes out) { kernels::compact(format.bytes, bytes_of(in), mask, out); };
  const auto expand = [&](Bytes out) {
    kernels::expand(format.bytes, bytes_of(oracle.values), mask, out);
  };
  EXPECT_EQ(written(mask.size(), make_mask), oracle.mask);
  EXPECT_EQ(kernels::count_bits(mask), oracle.values.size() / format.bytes);
  EXPECT_EQ(written(oracle.values.size(), compact), oracle.values);
  EXPECT_EQ(written(in.size(), expand), oracle.restored);

  std::string fused_mask(mask.size(), '#');
  const auto fused = [&](Bytes out) {
    kernels::mask_and_compact(format, {}, bytes_of(in), writable_bytes_of(fused_mask), out);
  };
  EXPECT_EQ(written(oracle.values.size(), fused), oracle.values);
  EXPECT_EQ(fused_mask, oracle.mask);
  const size_t too_few = oracle.values.size() / format.bytes / 2 * format.bytes;
  EXPECT_EQ(written(too_few, fused), oracle.values.substr(0, too_few));
}

TEST(Bitmask, KernelsMatchTheScalarOracleOnEveryTarget) {
  on_each_target([] {
    std::mt19937 random(1);
    for (const DType dtype : {DType::Int8, DType::Float8E4M3FN, DType::Float8E5M2FNUZ,
                              DType::BFloat16, DType::Float32, DType::Int32, DType::Float64}) {
      SCOPED_TRACE(name_of(dtype));
      const size_t width = bits_of(dtype) / 8;
      for (const size_t count : {0, 1, 7, 63, 64, 65, 128, 1001}) {
        expect_kernels_agree(dtype, random_bytes(random, width * count, true));
        for (const unsigned percent : {0, 3, 50, 100}) {
          expect_kernels_agree(dtype, sparse_bytes(random, width, count, percent));
        }
      }
    }
  });
}

TEST(Bitmask, NibblesAreMappedOnEveryTarget) {
  std::mt19937 random(2);
  std::string table;
  for (int nibble = 0; nibble < 16; ++nibble) {
    table += static_cast<char>(15 - nibble);
  }
  on_each_target([&] {
    std::string mask = random_bytes(random, 333, false);
    std::string inverted = mask;
    std::ranges::for_each(inverted, [](char& byte) { byte = static_cast<char>(~byte); });
    kernels::map_nibbles(bytes_of(table), writable_bytes_of(mask));
    EXPECT_EQ(mask, inverted);
  });
}

TEST(Compress, TheDocumentedExample) {
  const std::vector<double> row = {1, 0, 3, 0, 5, 0, 7, 0, 9, 0, 11, 0};
  const TensorMap dense = {{"m.weight", Tensor::from_numbers(DType::Float32, {1, 12}, row)}};
  const TensorMap parts = compress_tensors(dense, {.targets = {"m"}}).tensors;
  EXPECT_EQ(all_bytes(parts.at("m.bitmask")), "\x55\x05");
  EXPECT_EQ(parts.at("m.compressed").leading_numbers(99), std::vector<double>({1, 3, 5, 7, 9, 11}));
  EXPECT_EQ(decompress_tensors(parts).at("m.weight").leading_numbers(99), row);
}

void expect_any_range_reads_the_same(std::mt19937& random, const Tensor& tensor) {
  const std::string whole = all_bytes(tensor);
  for (int round = 0; round < 12 && !whole.empty(); ++round) {
    const size_t offset = random() % whole.size();
    const size_t length = random() % (whole.size() - offset + 1) >> random() % 8;
    ASSERT_TRUE(tensor.source()->read_string(offset, length) == whole.substr(offset, length));
  }
}

TEST(Compress, RandomTensorsComeBackAndEveryPartReadsInAnyRange) {
  std::mt19937 random(3);
  for (const Shape& shape :
       {Shape{512, 384}, {70001, 4}, {3, 100004}, {3002, 70}, {33, 41, 101}, {0, 8}}) {
    for (const DType dtype : {DType::Int8, DType::Int16, DType::Int64}) {
      for (const SparseFormat* const format : sparse_formats()) {
        const bool two_four = format->structure() == "2:4";
        if (two_four && shape.size() != 2) {
          continue;
        }
        SCOPED_TRACE(format_shape(shape) + name_of(dtype) + std::string(format->name()));
        const std::string bytes =
            sparse_bytes(random, bits_of(dtype) / 8, count_elements(shape), random() % 90);
        Tensor dense(dtype, shape, memory_source(bytes));
        dense = two_four ? prune_two_four(dense, 1) : dense;
        const TensorMap parts =
            compress_tensors({{"m.weight", dense}},
                             {.format = std::string(format->name()), .targets = {"m"}})
                .tensors;
        for (const auto& [name, part] : parts) {
          expect_any_range_reads_the_same(random, part);
        }
        const Tensor restored = decompress_tensors(parts).at("m.weight");
        ASSERT_TRUE(all_bytes(restored) == all_bytes(dense));
        expect_any_range_reads_the_same(random, restored);
      }
    }
  }
}

}  // namespace
}  // namespace graftwork::test
