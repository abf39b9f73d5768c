#include "graftwork/tensor/random.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/kernels/random.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rope.h"
#include "tensor/converter.h"

namespace graftwork {
namespace {

// Each page has a key of its own. These numbers define the output, so they must never change.
constexpr size_t kPageBytes = 16384;
constexpr double kLevelsPerRadius = 65536;
constexpr size_t kPaletteSize = 256;

/// Generates page by page, so that any range can be read without those before it.
class PagedSource : public ByteSource {
 public:
  PagedSource(uint64_t size, uint64_t key) : ByteSource(size), key_(key) {}

 private:
  virtual void fill_page(uint64_t page_key, Bytes page) const = 0;

  void read_range(uint64_t offset, Bytes out) const final {
    const uint64_t end = offset + out.size();
    for (uint64_t page = offset / kPageBytes; page * kPageBytes < end; ++page) {
      const uint64_t page_key = XXH3_64bits_withSeed(&page, sizeof(page), key_);
      fill_overlap(page * kPageBytes, kPageBytes, out, offset,
                   [&](Bytes bytes) { fill_page(page_key, bytes); });
    }
  }

  uint64_t key_;
};

/// The common float types: 16 random bits an element, scaled by a vector kernel.
class SpreadSource final : public PagedSource {
 public:
  SpreadSource(uint64_t size, uint64_t key, kernels::FloatFormat format, Uniform distribution)
      : PagedSource(size, key),
        format_(format),
        shift_(static_cast<int32_t>(distribution.center / distribution.radius * kLevelsPerRadius)),
        step_(static_cast<float>(distribution.radius / kLevelsPerRadius)) {}

 private:
  void fill_page(uint64_t page_key, Bytes page) const override {
    const Scratch bits(format_ == kernels::FloatFormat::Float32 ? page.size() / 2 : page.size());
    kernels::fill_random_bits(page_key, bits.bytes());
    kernels::scale_random_bits(bits.bytes(), shift_, step_, format_, page);
  }

  kernels::FloatFormat format_;
  int32_t shift_;
  float step_;
};

/// Every other type: a random byte picks an element, or a byte of packed elements, from a table.
class PaletteSource final : public PagedSource {
 public:
  PaletteSource(uint64_t size, uint64_t key, DType dtype, Uniform distribution)
      : PagedSource(size, key), width_(divide_up(bits_of(dtype), 8)) {
    const unsigned index_bits = std::min(bits_of(dtype), 8U);
    const size_t levels = size_t{1} << index_bits;
    std::array<uint64_t, kPaletteSize> codes{};
    for (size_t level = 0; level < levels; ++level) {
      const double unit = static_cast<double>(2 * level + 1) / static_cast<double>(levels) - 1;
      codes[level] =
          encode_element(dtype, std::fma(unit, distribution.radius, distribution.center));
    }
    for (size_t index = 0; index < kPaletteSize; ++index) {
      for (unsigned shift = 0; shift < 8; shift += index_bits) {
        palette_[index] |= codes[(index >> shift) % levels] << shift;
      }
    }
  }

 private:
  template <size_t kWidth>
  void look_up(ConstBytes picks, std::byte* out) const {
    const std::array<uint64_t, kPaletteSize> palette = palette_;  // Known not to alias `out`.
    for (const std::byte pick : picks) {
      std::memcpy(out, &palette[std::to_integer<size_t>(pick)], kWidth);
      out += kWidth;
    }
  }

  void fill_page(uint64_t page_key, Bytes page) const override {
    const Scratch picks(page.size() / width_);
    kernels::fill_random_bits(page_key, picks.bytes());
    switch (width_) {
      case 1:
        look_up<1>(picks.bytes(), page.data());
        break;
      case 2:
        look_up<2>(picks.bytes(), page.data());
        break;
      case 4:
        look_up<4>(picks.bytes(), page.data());
        break;
      default:
        look_up<8>(picks.bytes(), page.data());
    }
  }

  size_t width_;
  std::array<uint64_t, kPaletteSize> palette_{};
};

class IntegerSource final : public PagedSource {
 public:
  IntegerSource(uint64_t size, uint64_t key, uint64_t low, uint64_t span)
      : PagedSource(size, key), low_(low), span_(span) {}

 private:
  void fill_page(uint64_t page_key, Bytes page) const override {
    kernels::fill_random_bits(page_key, page);
    for (size_t at = 0; at < page.size(); at += sizeof(uint64_t)) {
      uint64_t value = 0;
      std::memcpy(&value, &page[at], sizeof(value));
      value = low_ + (span_ == UINT64_MAX ? value : value % (span_ + 1));
      std::memcpy(&page[at], &value, sizeof(value));
    }
  }

  uint64_t low_;
  uint64_t span_;
};

/// Nothing if the kernel lacks the type, or could overflow it or its own 32-bit levels.
std::optional<kernels::FloatFormat> kernel_format(DType dtype, Uniform distribution) {
  const double offset = std::abs(distribution.center);
  if (distribution.radius <= 0 || offset > 128 * distribution.radius ||
      offset + distribution.radius > largest_value(dtype)) {
    return std::nullopt;
  }
  return float_format(dtype);
}

SourcePtr random_source(DType dtype, uint64_t size, uint64_t key, Uniform distribution) {
  if (const auto format = kernel_format(dtype, distribution)) {
    return std::make_shared<SpreadSource>(size, key, *format, distribution);
  }
  return std::make_shared<PaletteSource>(size, key, dtype, distribution);
}

/// `source` with the bits after the last packed element cleared, as ONNX asks.
SourcePtr clear_padding(const SourcePtr& source, unsigned used_bits) {
  const uint64_t last = source->size() - 1;
  std::string tail = source->read_string(last, 1);
  tail[0] = static_cast<char>(static_cast<unsigned char>(tail[0]) & ((1U << used_bits) - 1));
  Rope rope;
  rope.append(slice_source(source, 0, last));
  rope.append(tail);
  return std::move(rope).finish();
}

}  // namespace

Tensor random_integers(const Shape& shape, int64_t low, int64_t high, uint64_t seed,
                       std::string_view name) {
  const uint64_t key = XXH3_64bits_withSeed(name.data(), name.size(), seed);
  const uint64_t span = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return {DType::Int64, shape,
          std::make_shared<IntegerSource>(dense_byte_size(DType::Int64, shape), key, low, span)};
}

Tensor random_tensor(DType dtype, const Shape& shape, Uniform distribution, uint64_t seed,
                     std::string_view name) {
  const uint64_t key = XXH3_64bits_withSeed(name.data(), name.size(), seed);
  if (dtype == DType::String) {
    const uint64_t size = dense_byte_size(DType::UInt32, shape);
    return {dtype, shape, random_source(DType::UInt32, size, key, {.radius = 0})};
  }
  if (bits_of(dtype) == 6) {  // Pages and palettes hold whole elements in each byte.
    return cast_tensor(random_tensor(DType::Float32, shape, distribution, seed, name), dtype);
  }
  DType part_type = dtype;
  if (kind_of(dtype) == DTypeKind::Complex) {
    part_type = dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
  }
  SourcePtr source = random_source(part_type, dense_byte_size(dtype, shape), key, distribution);
  const auto used_bits = static_cast<unsigned>(count_elements(shape) * bits_of(dtype) % 8);
  return {dtype, shape, used_bits == 0 ? source : clear_padding(source, used_bits)};
}

}  // namespace graftwork
