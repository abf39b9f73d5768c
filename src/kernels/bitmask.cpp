#include "internal/kernels/bitmask.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/shuffle_tables.h"

#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace {

// The loops take the elements of one 64-bit word of the mask at a time, with no bounds to check.
// What is left at the end is done element by element.
constexpr size_t kWordBits = 64;

HWY_INLINE uint64_t word_at(ConstBytes mask, size_t element) {
  uint64_t word = 0;
  std::memcpy(&word, &mask[element / 8], sizeof(word));
  return word;
}

HWY_INLINE bool bit_at(ConstBytes mask, size_t element) {
  return (std::to_integer<unsigned>(mask[element / 8]) >> (element % 8) & 1U) != 0;
}

/// Asks early for the `kBytes` that a loop now at `bytes[at]` will soon reach. The processor's own
/// prefetcher stops at the end of each page.
template <size_t kBytes>
HWY_INLINE void fetch_ahead(ConstBytes bytes, size_t at) {
  constexpr size_t kDistance = 2048;
  constexpr size_t kLineBytes = 64;
  // As a number, since it may lie past the buffer, where a prefetch is harmless.
  const uintptr_t address = reinterpret_cast<uintptr_t>(bytes.data()) + at + kDistance;
  HWY_UNROLL(8)
  for (size_t line = 0; line < kBytes; line += kLineBytes) {
    __builtin_prefetch(std::bit_cast<const void*>(address + line));
  }
}

struct MaskNonzeros {
  template <class M>
  static HWY_INLINE uint64_t word_for(const std::byte* elements) {
    const hn::CappedTag<typename M::Type, 64 / sizeof(typename M::Type)> tag;
    const auto zero = hn::Set(tag, M::kZeroKey);
    uint64_t word = 0;
    HWY_UNROLL(8)
    for (size_t lane = 0; lane < kWordBits; lane += hn::Lanes(tag)) {
      const auto keys = M::key(load(tag, elements + lane * sizeof(typename M::Type)));
      word |= hn::BitsFromMask(tag, hn::Gt(keys, zero)) << lane;
    }
    return word;
  }

  template <class M>
  static void run(ConstBytes in, Bytes mask) {
    constexpr size_t kStep = kWordBits * sizeof(typename M::Type);
    size_t words = 0;
    for (; (words + 1) * kStep <= in.size(); ++words) {
      fetch_ahead<kStep>(in, words * kStep);
      const uint64_t word = word_for<M>(&in[words * kStep]);
      std::memcpy(&mask[words * sizeof(word)], &word, sizeof(word));
    }
    if (const ConstBytes rest = in.subspan(words * kStep); !rest.empty()) {
      std::array<std::byte, kStep> padded{};
      std::ranges::copy(rest, padded.begin());
      const uint64_t word = word_for<M>(padded.data());
      std::memcpy(&mask[words * sizeof(word)], &word, mask.size() - words * sizeof(word));
    }
  }
};

/// Moves one step's elements between their dense and their compact form. It may read and write a
/// whole step's worth of bytes on either side.
template <size_t kWidth>
struct Mover {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  // These targets compress and expand lanes of any width in one instruction.
  using Tag = hn::ScalableTag<hwy::UnsignedFromSize<kWidth>>;
  static constexpr size_t kElements = 64 / kWidth;

  static HWY_INLINE auto to_mask(uint64_t bits) {
    return hn::LoadMaskBits(Tag(), reinterpret_cast<const uint8_t*>(&bits));
  }
  static HWY_INLINE void compact(const std::byte* from, uint64_t bits, std::byte* to) {
    store(hn::Compress(load(Tag(), from), to_mask(bits)), to);
  }
  static HWY_INLINE void expand(const std::byte* from, uint64_t bits, std::byte* to) {
    store(hn::Expand(load(Tag(), from), to_mask(bits)), to);
  }
#else
  static constexpr size_t kElements = ShuffleTables<kWidth>::kElements;
  using Tag = hn::FixedTag<uint8_t, kElements * kWidth>;

  static HWY_INLINE void compact(const std::byte* from, uint64_t bits, std::byte* to) {
    const auto order = hn::Load(Tag(), kShuffleTables<kWidth>.compact[bits].data());
    store(hn::TableLookupBytes(load(Tag(), from), order), to);
  }
  static HWY_INLINE void expand(const std::byte* from, uint64_t bits, std::byte* to) {
    const auto order = hn::Load(Tag(), kShuffleTables<kWidth>.expand[bits].data());
    // Highway's fallback for targets without a byte shuffle does not zero lanes by itself.
    const auto is_gap = hn::Eq(order, hn::Set(Tag(), ShuffleTables<kWidth>::kZeroByte));
    store(hn::IfThenZeroElse(
              is_gap, hn::TableLookupBytes(load(Tag(), from), hn::IfThenZeroElse(is_gap, order))),
          to);
  }
#endif

  static HWY_INLINE uint64_t bits_of_step(uint64_t word, size_t lane) {
    return word >> lane & ~uint64_t{0} >> (kWordBits - kElements);
  }
};

/// Returns the bytes of `values` that it filled.
template <size_t kWidth>
size_t compact_elements(ConstBytes in, ConstBytes mask, Bytes values) {
  using Move = Mover<kWidth>;
  const size_t count = in.size() / kWidth;
  size_t element = 0;
  size_t filled = 0;
  for (; element + kWordBits <= count && filled + kWordBits * kWidth <= values.size();
       element += kWordBits) {
    const uint64_t word = word_at(mask, element);
    fetch_ahead<kWordBits * kWidth / 2>(values, filled);
    HWY_UNROLL(16)
    for (size_t lane = 0; lane < kWordBits; lane += Move::kElements) {
      const uint64_t bits = Move::bits_of_step(word, lane);
      Move::compact(&in[(element + lane) * kWidth], bits, &values[filled]);
      filled += hwy::PopCount(bits) * kWidth;
    }
  }
  for (; element < count && filled < values.size(); ++element) {
    std::memcpy(&values[filled], &in[element * kWidth], kWidth);
    filled += bit_at(mask, element) ? kWidth : 0;
  }
  return filled;
}

template <size_t kWidth>
void expand_elements(ConstBytes values, ConstBytes mask, Bytes out) {
  using Move = Mover<kWidth>;
  const size_t count = out.size() / kWidth;
  size_t element = 0;
  size_t used = 0;
  for (; element + kWordBits <= count && used + kWordBits * kWidth <= values.size();
       element += kWordBits) {
    const uint64_t word = word_at(mask, element);
    fetch_ahead<kWordBits * kWidth / 2>(values, used);
    fetch_ahead<kWordBits * kWidth>(out, element * kWidth);
    HWY_UNROLL(16)
    for (size_t lane = 0; lane < kWordBits; lane += Move::kElements) {
      const uint64_t bits = Move::bits_of_step(word, lane);
      Move::expand(&values[used], bits, &out[(element + lane) * kWidth]);
      used += hwy::PopCount(bits) * kWidth;
    }
  }
  std::ranges::fill(out.subspan(element * kWidth), std::byte{0});
  for (; element < count && used < values.size(); ++element) {
    if (bit_at(mask, element)) {
      std::memcpy(&out[element * kWidth], &values[used], kWidth);
      used += kWidth;
    }
  }
}

void mask_nonzeros_on_target(ElementFormat format, ConstBytes in, Bytes mask) {
  run_for_format<MaskNonzeros>(format, in, mask);
}

void map_nibbles_on_target(ConstBytes table, Bytes mask) {
  const hn::ScalableTag<uint8_t> tag;
  const auto entries = hn::LoadDup128(tag, reinterpret_cast<const uint8_t*>(table.data()));
  for (size_t at = 0; at < mask.size(); at += hn::Lanes(tag)) {
    const auto bytes = load_at_most(tag, &mask[at], mask.size() - at);
    const auto low = hn::TableLookupBytes(entries, hn::And(bytes, hn::Set(tag, 0x0F)));
    const auto high = hn::TableLookupBytes(entries, hn::ShiftRight<4>(bytes));
    store_at_most(hn::Or(low, hn::ShiftLeft<4>(high)), &mask[at], mask.size() - at);
  }
}

/// Takes turns in short runs, so that reading from memory overlaps writing to it.
struct MaskAndCompact {
  template <class M>
  static void run(ConstBytes table, ConstBytes in, Bytes mask, Bytes values) {
    constexpr size_t kWidth = sizeof(typename M::Type);
    constexpr size_t kRunMaskBytes = 64;
    constexpr size_t kRunBytes = 8 * kRunMaskBytes * kWidth;
    while (!in.empty()) {
      const ConstBytes elements = in.first(std::min(kRunBytes, in.size()));
      const Bytes bits = mask.first(std::min(kRunMaskBytes, mask.size()));
      MaskNonzeros::run<M>(elements, bits);
      if (!table.empty()) {
        map_nibbles_on_target(table, bits);
      }
      values = values.subspan(compact_elements<kWidth>(elements, bits, values));
      in = in.subspan(elements.size());
      mask = mask.subspan(bits.size());
    }
  }
};

void mask_and_compact_on_target(ElementFormat format, ConstBytes table, ConstBytes in, Bytes mask,
                                Bytes values) {
  run_for_format<MaskAndCompact>(format, table, in, mask, values);
}

uint64_t count_bits_on_target(ConstBytes mask) {
  const hn::ScalableTag<uint64_t> tag;
  auto total = hn::Zero(tag);
  for (size_t at = 0; at < mask.size(); at += vector_bytes(tag)) {
    total = hn::Add(total, hn::PopulationCount(load_at_most(tag, &mask[at], mask.size() - at)));
  }
  return hn::ReduceSum(tag, total);
}

void compact_on_target(size_t width, ConstBytes in, ConstBytes mask, Bytes values) {
  constexpr std::array kByWidth = {compact_elements<1>, compact_elements<2>, compact_elements<4>,
                                   compact_elements<8>};
  kByWidth.at(std::countr_zero(width))(in, mask, values);
}

void expand_on_target(size_t width, ConstBytes values, ConstBytes mask, Bytes out) {
  constexpr std::array kByWidth = {expand_elements<1>, expand_elements<2>, expand_elements<4>,
                                   expand_elements<8>};
  kByWidth.at(std::countr_zero(width))(values, mask, out);
}

}  // namespace
}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graftwork::kernels {

HWY_EXPORT(mask_nonzeros_on_target);
HWY_EXPORT(map_nibbles_on_target);
HWY_EXPORT(count_bits_on_target);
HWY_EXPORT(compact_on_target);
HWY_EXPORT(mask_and_compact_on_target);
HWY_EXPORT(expand_on_target);

void mask_nonzeros(ElementFormat format, ConstBytes in, Bytes mask) {
  HWY_DYNAMIC_DISPATCH(mask_nonzeros_on_target)(format, in, mask);
}

void map_nibbles(ConstBytes table, Bytes mask) {
  HWY_DYNAMIC_DISPATCH(map_nibbles_on_target)(table, mask);
}

uint64_t count_bits(ConstBytes mask) { return HWY_DYNAMIC_DISPATCH(count_bits_on_target)(mask); }

void compact(size_t width, ConstBytes in, ConstBytes mask, Bytes values) {
  HWY_DYNAMIC_DISPATCH(compact_on_target)(width, in, mask, values);
}

void mask_and_compact(ElementFormat format, ConstBytes table, ConstBytes in, Bytes mask,
                      Bytes values) {
  HWY_DYNAMIC_DISPATCH(mask_and_compact_on_target)(format, table, in, mask, values);
}

void expand(size_t width, ConstBytes values, ConstBytes mask, Bytes out) {
  HWY_DYNAMIC_DISPATCH(expand_on_target)(width, values, mask, out);
}

}  // namespace graftwork::kernels
#endif
