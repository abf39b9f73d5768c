#include "tensor/converter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "internal/base/scratch.h"
#include "internal/tensor/codes.h"

namespace graftwork {
namespace {

/// ONNX leaves values that do not fit undefined.
uint64_t to_whole_number(double value, DType dtype) {
  const double whole = bits_of(dtype) < 8 ? std::nearbyint(value) : std::trunc(value);
  if (dtype == DType::UInt64 && whole >= 0 && whole < 0x1p64) {
    return static_cast<uint64_t>(whole);
  }
  const bool fits = std::abs(whole) < 0x1p63;
  return static_cast<uint64_t>(fits ? static_cast<int64_t>(whole) : INT64_MIN);
}

/// Writes the table's entry for each byte, and returns how many those are.
template <typename Word>
size_t look_up(std::span<const uint64_t> table, ConstBytes from, Bytes to) {
  for (size_t index = 0; index < from.size(); ++index) {
    const auto word = static_cast<Word>(table[std::to_integer<size_t>(from[index])]);
    std::memcpy(&to[index * sizeof word], &word, sizeof word);
  }
  return from.size();
}

}  // namespace

std::optional<kernels::FloatFormat> float_format(DType dtype) {
  switch (dtype) {
    case DType::Float32:
      return kernels::FloatFormat::Float32;
    case DType::Float16:
      return kernels::FloatFormat::Float16;
    case DType::BFloat16:
      return kernels::FloatFormat::BFloat16;
    default:
      return std::nullopt;
  }
}

Converter::Converter(DType from, DType to, Overflow overflow)
    : from_(from), to_(to), overflow_(overflow) {
  for (uint64_t code = 0; bits_of(from) <= 8 && code < 1U << bits_of(from); ++code) {
    table_.push_back(convert_one(code));
  }
  for (size_t byte = 0; bits_of(from) == 4 && bits_of(to) == 32 && byte <= UINT8_MAX; ++byte) {
    pairs_.push_back(static_cast<uint32_t>(table_[byte % 16]) | table_[byte / 16] << 32);
  }
}

uint64_t Converter::convert_one(uint64_t code) const {
  const double value = decode_element(from_, code);
  if (to_ == DType::Bool) {
    return value != 0 ? 1 : 0;
  }
  if (!is_integer(to_)) {
    return round_to_float(to_, value, overflow_);
  }
  // A double cannot hold every 64-bit integer.
  return is_integer(from_) && bits_of(from_) == 64 ? code : to_whole_number(value, to_);
}

void Converter::convert_floats(size_t count, ConstBytes from, Bytes to) const {
  const size_t from_width = bits_of(from_) / 8;
  const size_t to_width = bits_of(to_) / 8;
  const auto from_format = float_format(from_).value_or(kernels::FloatFormat::Float32);
  const auto to_format = float_format(to_);
  const auto limit = static_cast<float>(to_format ? largest_value(to_) : 0);
  std::array<float, kFloatBlock> buffer;
  for (size_t done = 0; done < count; done += kFloatBlock) {
    const std::span block(buffer.data(), std::min(kFloatBlock, count - done));
    const Bytes out = to.subspan(done * to_width, block.size() * to_width);
    kernels::widen_floats(from_format, from.subspan(done * from_width), block);
    if (!to_format) {
      for (size_t index = 0; index < block.size(); ++index) {
        const double wide = block[index];
        std::memcpy(&out[index * sizeof(wide)], &wide, sizeof(wide));
      }
      continue;
    }
    if (overflow_ == Overflow::ClampFinite) {
      kernels::clamp_floats(block, limit);
    }
    kernels::narrow_floats(block, *to_format, out);
  }
}

void Converter::convert(size_t count, ConstBytes from, Bytes to) const {
  if (from_ == to_) {
    copy_overlap(from, 0, to, 0);
    return;
  }
  if (float_format(from_) && (float_format(to_) || to_ == DType::Float64) &&
      overflow_ != Overflow::Saturate) {
    convert_floats(count, from, to);
    return;
  }
  const unsigned from_bits = bits_of(from_);
  const unsigned to_bits = bits_of(to_);
  size_t done = 0;
  if (to_bits == 32 && from_bits == 8) {  // The codes of quantized weights.
    done = look_up<uint32_t>(table_, from.first(count), to);
  } else if (!pairs_.empty()) {
    done = 2 * look_up<uint64_t>(pairs_, from.first(count / 2), to);
  }
  for (size_t index = done; index < count; ++index) {
    const uint64_t code = load_code(from, index, from_bits);
    store_code(table_.empty() ? convert_one(code) : table_[code], to, index, to_bits);
  }
}

}  // namespace graftwork
