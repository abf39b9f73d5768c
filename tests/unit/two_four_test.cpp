#include "internal/tensor/two_four.h"

#include <cstring>
#include <numeric>

#include "helpers.h"
#include "internal/kernels/packing.h"

namespace graftwork::test {
namespace {

constexpr std::array kTypes = {
    DType::Float32,        DType::Float16,    DType::BFloat16, DType::Float64, DType::Float8E4M3FN,
    DType::Float8E4M3FNUZ, DType::Float8E5M2, DType::Int8,     DType::Int16,   DType::Int32,
    DType::Int4,           DType::Float4E2M1, DType::Int2};

/// The scalar oracle: it works on decoded values, one element at a time.
class Elements {
 public:
  Elements(DType dtype, std::string bytes)
      : dtype_(dtype), bits_(bits_of(dtype)), bytes_(std::move(bytes)) {}

  size_t count() const { return bytes_.size() * 8 / bits_; }
  const std::string& bytes() const { return bytes_; }
  Tensor tensor() const { return {dtype_, {static_cast<int64_t>(count())}, memory_source(bytes_)}; }

  bool is_zero(size_t index) const { return decode_element(dtype_, code(index)) == 0; }

  void prune(size_t stride) {
    for_each_group(stride, [&](std::array<size_t, 4> group) {
      std::ranges::stable_sort(group, {}, [&](size_t index) { return rank(index); });
      clear(group[0]);
      clear(group[1]);
    });
  }

  bool is_two_four(size_t stride) const {
    bool sparse = true;
    for_each_group(stride, [&](std::array<size_t, 4> group) {
      sparse = sparse && std::ranges::count_if(group, [&](size_t at) { return is_zero(at); }) >= 2;
    });
    return sparse;
  }

  uint64_t count_zeros() const {
    uint64_t zeros = 0;
    for (size_t index = 0; index < count(); ++index) {
      zeros += is_zero(index) ? 1 : 0;
    }
    return zeros;
  }

  void make_nonzero(size_t index) {
    bytes_[index * bits_ / 8] =
        static_cast<char>(bytes_[index * bits_ / 8] | 1 << (index * bits_ % 8));
  }

 private:
  uint64_t code(size_t index) const {
    uint64_t code = 0;
    std::memcpy(&code, &bytes_[index * bits_ / 8], (bits_ + 7) / 8);
    return bits_ < 8 ? code >> (index * bits_ % 8) & ((1U << bits_) - 1) : code;
  }

  /// NaNs rank above everything, and among themselves by their bits.
  std::pair<uint64_t, double> rank(size_t index) const {
    const double value = decode_element(dtype_, code(index));
    const uint64_t unsigned_bits = code(index) & ((uint64_t{1} << (bits_ - 1)) - 1);
    return std::isnan(value) ? std::pair(unsigned_bits + 1, 0.0)
                             : std::pair(uint64_t{0}, std::abs(value));
  }

  void clear(size_t index) {
    char& first = bytes_[index * bits_ / 8];
    if (bits_ < 8) {
      first = static_cast<char>(first & ~(((1 << bits_) - 1) << (index * bits_ % 8)));
    } else {
      std::memset(&first, 0, bits_ / 8);
    }
  }

  void for_each_group(size_t stride,
                      const std::function<void(std::array<size_t, 4>)>& visit) const {
    for (size_t block = 0; block < count(); block += 4 * stride) {
      for (size_t top = block; top < block + stride; ++top) {
        visit({top, top + stride, top + 2 * stride, top + 3 * stride});
      }
    }
  }

  DType dtype_;
  unsigned bits_;
  std::string bytes_;
};

Elements random_elements(std::mt19937& random, DType dtype, size_t count, bool awkward) {
  return {dtype, random_bytes(random, count * bits_of(dtype) / 8, awkward)};
}

ScanResult scan(const Elements& elements, uint64_t stride, ScanDepth depth) {
  const ScanRequest request = {elements.tensor(), stride};
  return scan_tensors({&request, 1}, depth, {.threads = 2}).front();
}

void expect_scans_agree(const Elements& elements, size_t stride) {
  const ScanResult counted = scan(elements, stride, ScanDepth::CountZeros);
  EXPECT_EQ(counted.zeros, elements.count_zeros());
  EXPECT_EQ(counted.is_two_four, elements.is_two_four(stride));
  EXPECT_EQ(scan(elements, stride, ScanDepth::PatternOnly).is_two_four, counted.is_two_four);
}

TEST(TwoFour, KernelsMatchTheScalarOracleOnEveryTarget) {
  on_each_target([] {
    std::mt19937 random(1);
    for (const DType dtype : kTypes) {
      for (const size_t stride : {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 49, 64, 65, 130}) {
        for (const size_t blocks : {1, 2, 19}) {
          SCOPED_TRACE(name_of(dtype) + " stride " + std::to_string(stride));
          const Elements dense = random_elements(random, dtype, 4 * stride * blocks, blocks != 2);
          Elements pruned = dense;
          pruned.prune(stride);
          ASSERT_EQ(all_bytes(prune_two_four(dense.tensor(), stride)), pruned.bytes());
          expect_scans_agree(dense, stride);
          expect_scans_agree(pruned, stride);
          pruned.make_nonzero(random() % pruned.count());
          expect_scans_agree(pruned, stride);
        }
      }
    }
  });
}

TEST(TwoFour, EveryGroupOfFourBitIntegers) {
  std::vector<uint16_t> groups(1 << 16);
  std::iota(groups.begin(), groups.end(), 0);
  const Elements dense(DType::Int4, std::string(reinterpret_cast<const char*>(groups.data()),
                                                groups.size() * sizeof(uint16_t)));
  Elements pruned = dense;
  pruned.prune(1);
  on_each_target(
      [&] { EXPECT_TRUE(all_bytes(prune_two_four(dense.tensor(), 1)) == pruned.bytes()); });
}

TEST(TwoFour, KernelsStayInsideTheirSpansAtAnyAlignment) {
  on_each_target([] {
    std::mt19937 random(2);
    for (const size_t stride : {1, 3, 9, 20, 40}) {
      Elements elements = random_elements(random, DType::Float16, 4 * stride * 5, false);
      const std::string in = "..." + elements.bytes();
      const std::string margin(65, '#');
      std::string out(elements.bytes().size() + 2 * margin.size(), '#');
      kernels::prune_two_four({2}, stride, bytes_of(in).subspan(3),
                              writable_bytes_of(out).subspan(margin.size(), in.size() - 3));
      elements.prune(stride);
      EXPECT_EQ(out.substr(0, margin.size()), margin);
      EXPECT_EQ(out.substr(margin.size()), elements.bytes() + margin);
    }
  });
}

TEST(TwoFour, AnyRangeOfAPrunedTensorReadsTheSame) {
  std::mt19937 random(3);
  // The long strides make blocks that do not fit a tile.
  for (const auto& [dtype, stride, blocks] : {std::tuple{DType::Float32, 1, 30000},
                                              {DType::Float16, 9, 5000},
                                              {DType::Float32, 8193, 3},
                                              {DType::Float16, 40001, 2},
                                              {DType::Int4, 3, 20000},
                                              {DType::Int4, 33333, 2}}) {
    const size_t count = size_t{4} * stride * blocks;
    Elements elements = random_elements(random, dtype, count, false);
    const Tensor pruned = prune_two_four(elements.tensor(), stride);
    elements.prune(stride);
    ASSERT_TRUE(all_bytes(pruned) == elements.bytes());
    for (int round = 0; round < 60; ++round) {
      const size_t offset = random() % pruned.byte_size();
      const size_t length = random() % (pruned.byte_size() - offset + 1) >> random() % 12;
      ASSERT_TRUE(pruned.source()->read_string(offset, length) ==
                  elements.bytes().substr(offset, length))
          << name_of(dtype) << " stride " << stride << " at " << offset << "+" << length;
    }
    expect_scans_agree(elements, stride);
    for (size_t row = 1; row <= 3; ++row) {
      elements.make_nonzero(count - 1 - row * stride);  // Only the very last group is dense.
    }
    EXPECT_FALSE(scan(elements, stride, ScanDepth::PatternOnly).is_two_four);
  }
}

TEST(TwoFour, RefusesAShapeThatHasNoWholeGroups) {
  const Tensor tensor(DType::Int8, {6, 2}, memory_source(std::string(12, 'x')));
  EXPECT_ERROR(prune_two_four(tensor, 2), "groups of four");
  EXPECT_ERROR(prune_two_four(tensor, 0), "at least 1");
}

TEST(Packing, PutsEachElementInTheTopOfAByteAndBack) {
  on_each_target([] {
    std::mt19937 random(4);
    for (const unsigned bits : {2U, 4U}) {
      for (size_t size = 0; size < 140; ++size) {
        const std::string packed = random_bytes(random, size, false);
        std::string expected;
        for (const char byte : packed) {
          for (unsigned shift = 0; shift < 8; shift += bits) {
            expected += static_cast<char>(static_cast<unsigned char>(byte) >> shift << (8 - bits));
          }
        }
        std::string unpacked(expected.size(), '?');
        kernels::unpack_elements(bits, bytes_of(packed), writable_bytes_of(unpacked));
        ASSERT_EQ(unpacked, expected);
        std::string repacked(size, '?');
        kernels::pack_elements(bits, bytes_of(unpacked), writable_bytes_of(repacked));
        ASSERT_EQ(repacked, packed);
      }
    }
  });
}

}  // namespace
}  // namespace graftwork::test
