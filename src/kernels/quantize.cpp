#include "internal/kernels/quantize.h"

#include <algorithm>
#include <limits>

#include <hwy/highway.h>

#include "kernels/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace {

using Reals = hn::Vec<Floats>;
using Bits = hn::Vec<Words>;
using Integers = hn::Rebind<int32_t, Floats>;
using Codes = hn::Rebind<uint8_t, Floats>;

constexpr uint32_t kExponentMask = 0x7F800000;

HWY_INLINE Reals real(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Bits word(uint32_t value) { return hn::Set(Words(), value); }
HWY_INLINE Bits to_bits(Reals values) { return hn::BitCast(Words(), values); }
HWY_INLINE Reals from_bits(Bits bits) { return hn::BitCast(Floats(), bits); }

HWY_INLINE Reals clamped(Reals values, float low, float high) {
  return hn::Min(hn::Max(values, real(low)), real(high));
}

HWY_INLINE Reals rounded_to(FloatFormat format, Reals values) {
  if (format == FloatFormat::BFloat16) {
    const Bits bits = to_bits(values);
    const Bits half = hn::Add(hn::And(hn::ShiftRight<16>(bits), word(1)), word(0x7FFF));
    return from_bits(hn::And(hn::Add(bits, half), word(0xFFFF0000)));
  }
  return format == FloatFormat::Float16 ? hn::PromoteTo(Floats(), hn::DemoteTo(Float16s(), values))
                                        : values;
}

/// Codes in the low bytes of words, and the numbers that they stand for.
struct Coded {
  Bits codes;
  Reals values;
};

/// A float of `kBits` whose smallest normal number is 2 to the `kLeastExponent`.
template <int kBits, int kMantissa, int kLeastExponent, int kLargest>
struct SmallFloat {
  static constexpr bool kIsInteger = false;
  static constexpr float kHalfRange = kLargest;
  static constexpr uint32_t kLeastNormal = uint32_t{127 + kLeastExponent} << 23;

  /// Adding a power of two whose last bit is one step of the small float does the rounding.
  static HWY_INLINE Coded encode(Reals values) {
    const Reals magnitude = hn::Min(hn::Abs(values), real(kLargest));
    const Bits power =
        hn::Max(hn::And(to_bits(magnitude), word(kExponentMask)), word(kLeastNormal));
    const Bits rounder = hn::Add(power, word((23 - kMantissa) << 23));
    const Reals sum = hn::Add(magnitude, from_bits(rounder));
    const Bits steps = hn::Sub(to_bits(sum), rounder);
    const Bits code =
        hn::Add(steps, hn::ShiftRight<23 - kMantissa>(hn::Sub(power, word(kLeastNormal))));
    // llm-compressor's FP4 has no code for -0, though it gives that to a small negative number.
    const Reals with_sign = kBits == 4 ? hn::Add(values, real(0)) : values;
    const Bits sign = hn::And(to_bits(with_sign), word(0x80000000));
    return {hn::Or(hn::ShiftLeft<8 - kBits>(code), hn::ShiftRight<24>(sign)),
            from_bits(hn::Or(to_bits(hn::Sub(sum, from_bits(rounder))), sign))};
  }

  static HWY_INLINE Reals decode(Bits bytes) {
    const Bits code = hn::ShiftRight<8 - kBits>(hn::And(bytes, word(0x7F)));
    const Bits power = hn::Sub(hn::Max(hn::ShiftRight<kMantissa>(code), word(1)), word(1));
    const Bits steps = hn::Sub(code, hn::ShiftLeft<kMantissa>(power));
    const Bits step = hn::Add(hn::ShiftLeft<23>(power), word(kLeastNormal - (kMantissa << 23)));
    Bits magnitude =
        to_bits(hn::Mul(hn::ConvertTo(Floats(), hn::BitCast(Integers(), steps)), from_bits(step)));
    if constexpr (kBits == 8) {
      magnitude = hn::IfThenElse(hn::Eq(code, word(0x7F)), word(0x7FC00000), magnitude);
    }
    return from_bits(hn::Or(magnitude, hn::ShiftLeft<24>(hn::And(bytes, word(0x80)))));
  }
};

/// Adding half the range to a signed byte flips its top bit.
template <int kBits, bool kIsOffset>
struct SmallInteger {
  static constexpr bool kIsInteger = true;
  static constexpr float kLimit = 1 << (kBits - 1);
  static constexpr float kHalfRange = kLimit - 0.5F;
  static constexpr uint32_t kFlip = kIsOffset ? 0x80 : 0;

  static HWY_INLINE Coded encode(Reals values) {
    // The last bits of this sum are the nearest integer.
    const Reals rounder = real(0x1.8p23F + (kIsOffset ? kLimit : 0));
    const Reals sum = hn::Add(clamped(values, -kLimit, kLimit - 1), rounder);
    return {hn::ShiftLeft<8 - kBits>(to_bits(sum)), hn::Sub(sum, rounder)};
  }

  static HWY_INLINE Reals decode(Bits bytes) {
    const auto top = hn::BitCast(Integers(), hn::ShiftLeft<24>(hn::Xor(bytes, word(kFlip))));
    return hn::ConvertTo(Floats(), hn::ShiftRight<32 - kBits>(top));
  }
};

using E4M3 = SmallFloat<8, 3, -6, 448>;

template <class Use>
HWY_INLINE auto with_format(CodeFormat format, const Use& use) {
  switch (format) {
    case CodeFormat::Int8:
      return use(SmallInteger<8, false>());
    case CodeFormat::OffsetInt8:
      return use(SmallInteger<8, true>());
    case CodeFormat::OffsetInt4:
      return use(SmallInteger<4, true>());
    case CodeFormat::Float8:
      return use(E4M3());
    default:
      return use(SmallFloat<4, 1, 0, 6>());
  }
}

/// Calls `use(index, first, count)` for each group.
template <class Use>
HWY_INLINE void for_each_group(size_t count, size_t group, const Use& use) {
  for (size_t index = 0, first = 0; first < count; ++index, first += group) {
    use(index, first, std::min(group, count - first));
  }
}

void magnitudes_on_target(std::span<const float> values, size_t group,
                          std::span<float> magnitudes) {
  for_each_group(values.size(), group, [=](size_t index, size_t first, size_t count) HWY_ATTR {
    auto largest = hn::Zero(Integers());  // As integers, NaN is the largest.
    for_each_vector(count, [&](size_t at, size_t lanes) HWY_ATTR {
      const Reals magnitude = hn::Abs(load_floats(&values[first + at], lanes));
      largest = hn::Max(largest, hn::BitCast(Integers(), magnitude));
    });
    magnitudes[index] = hwy::BitCastScalar<float>(hn::ReduceMax(Integers(), largest));
  });
}

template <typename Lane>
Lane largest_bits(ConstBytes elements) {
  const hn::ScalableTag<Lane> tag;
  const auto below_sign = hn::Set(tag, std::numeric_limits<Lane>::max());
  auto largest = hn::Zero(tag);
  for (size_t at = 0; at < elements.size(); at += vector_bytes(tag)) {
    largest = hn::Max(largest,
                      hn::And(load_at_most(tag, &elements[at], elements.size() - at), below_sign));
  }
  return hn::ReduceMax(tag, largest);
}

float largest_on_target(FloatFormat format, ConstBytes elements) {
  const int32_t bits = format == FloatFormat::Float32 ? largest_bits<int32_t>(elements)
                                                      : largest_bits<int16_t>(elements);
  float magnitude = 0;
  widen_floats(format,
               std::as_bytes(std::span(&bits, 1)).first(format == FloatFormat::Float32 ? 4 : 2),
               {&magnitude, 1});
  return magnitude;
}

float pairs_on_target(std::span<const float> values) {
  Reals largest = real(0);
  for_each_vector(values.size() / 2 * 2, [&](size_t at, size_t lanes) HWY_ATTR {
    const Reals vector = load_floats(&values[at], lanes);
    largest = hn::Max(largest, hn::Abs(hn::Add(vector, hn::Reverse2(Floats(), vector))));
  });
  return hn::ReduceMax(Floats(), largest);
}

void ranges_on_target(std::span<const float> values, size_t group, std::span<float> lows,
                      std::span<float> highs) {
  for_each_group(values.size(), group, [=](size_t index, size_t first, size_t count) HWY_ATTR {
    Reals low = real(0);
    Reals high = real(0);
    for_each_vector(count, [&](size_t at, size_t lanes) HWY_ATTR {
      const Reals vector = load_floats(&values[first + at], lanes);
      low = hn::Min(low, vector);
      high = hn::Max(high, vector);
    });
    lows[index] = hn::ReduceMin(Floats(), low);
    highs[index] = hn::ReduceMax(Floats(), high);
  });
}

/// A quarter of the power of two that the magnitude rounds to, which it does upwards from 1.75.
HWY_INLINE Reals power_of_two_for(FloatFormat format, Reals magnitude) {
  const Reals power =
      from_bits(hn::And(hn::Add(to_bits(magnitude), word(1 << 21)), word(kExponentMask)));
  if (format == FloatFormat::Float16) {  // Its subnormals have no exponent to go by.
    const Reals scale = hn::Mul(hn::Max(power, real(0x1p-14F)), real(0.25F));
    return hn::IfThenElse(hn::Lt(magnitude, real(0x3p-16F)), real(1), scale);
  }
  return clamped(hn::Mul(power, real(0.25F)), 0x1p-127F, 0x1p125F);
}

float epsilon_of(FloatFormat format) {
  const float of_half = format == FloatFormat::Float16 ? 0x1p-10F : 0x1p-7F;
  return format == FloatFormat::Float32 ? std::numeric_limits<float>::epsilon() : of_half;
}

void scales_on_target(const Quantization& how, std::span<const float> lows,
                      std::span<const float> highs, const GroupScales& result) {
  const float half_range = with_format(how.codes, [](auto codes) { return codes.kHalfRange; });
  const auto rounded = [&](Reals values) HWY_ATTR { return rounded_to(how.weight_format, values); };
  for_each_vector(highs.size(), [&](size_t at, size_t lanes) HWY_ATTR {
    const Reals high = load_floats(&highs[at], lanes);
    Reals scale = rounded(hn::Div(high, real(half_range)));
    Reals zero = real(0);
    if (how.rule == ScaleRule::Asymmetric) {
      const Reals low = load_floats(&lows[at], lanes);
      const float least = -half_range - 0.5F;
      scale = rounded(hn::Div(rounded(hn::Sub(high, low)), real(2 * half_range)));
      zero = rounded(hn::Sub(real(least), rounded(hn::Div(low, scale))));
      const auto is_flat = hn::And(hn::Eq(low, real(0)), hn::Eq(scale, real(0)));
      zero = hn::IfThenZeroElse(is_flat, hn::Round(clamped(zero, least, -least - 1)));
    } else if (how.rule == ScaleRule::Float8) {
      scale = E4M3::encode(hn::Mul(scale, real(how.global_scale))).values;
    } else if (how.rule == ScaleRule::PowerOfTwo) {
      scale = power_of_two_for(how.weight_format, high);
    }
    const float for_zeros = how.rule == ScaleRule::Float8 ? 0.125F : epsilon_of(how.weight_format);
    scale = hn::IfThenElse(hn::Eq(scale, real(0)), real(for_zeros), scale);
    store_lanes(scale, &result.scales[at], lanes);
    store_lanes(hn::Div(scale, real(how.global_scale)), &result.steps[at], lanes);
    store_lanes(zero, &result.zeros[at], lanes);
  });
}

template <class Format, FloatFormat kRounding, bool kHasZeros>
HWY_INLINE Bits encode_vector(Reals values, Reals step, Reals zero, Reals& errors, Reals& squares) {
  Reals quotient = rounded_to(kRounding, hn::Div(values, step));
  if constexpr (kHasZeros) {
    quotient = rounded_to(kRounding, hn::Add(quotient, zero));
  }
  const Coded coded = Format::encode(quotient);
  const Reals error =
      hn::NegMulAdd(kHasZeros ? hn::Sub(coded.values, zero) : coded.values, step, values);
  errors = hn::MulAdd(error, error, errors);
  squares = hn::MulAdd(values, values, squares);
  return coded.codes;
}

/// With no lambda, since a store of bytes may alias what that captures, which then leaves its
/// register.
template <class Format, FloatFormat kRounding, bool kHasZeros>
HWY_NOINLINE SquareSums encode_groups(std::span<const float> values, size_t group,
                                      const float* steps, const float* zeros, uint8_t* codes) {
  const size_t lanes = hn::Lanes(Floats());
  Reals errors = real(0);
  Reals squares = real(0);
  for (size_t index = 0, at = 0; at < values.size(); ++index) {
    const size_t end = std::min(at + group, values.size());
    const Reals step = real(steps[index]);
    const Reals zero = real(kHasZeros ? zeros[index] : 0);
    for (; at + lanes <= end; at += lanes) {
      const Bits words = encode_vector<Format, kRounding, kHasZeros>(
          hn::LoadU(Floats(), &values[at]), step, zero, errors, squares);
      hn::StoreU(hn::TruncateTo(Codes(), words), Codes(), codes + at);
    }
    if (HWY_UNLIKELY(at < end)) {
      const Bits words = encode_vector<Format, kRounding, kHasZeros>(
          hn::LoadN(Floats(), &values[at], end - at), step, zero, errors, squares);
      hn::StoreN(hn::TruncateTo(Codes(), words), Codes(), codes + at, end - at);
      at = end;
    }
  }
  return {hn::ReduceSum(Floats(), errors), hn::ReduceSum(Floats(), squares)};
}

template <class Format, FloatFormat kRounding>
SquareSums encode_as(std::span<const float> values, size_t group, std::span<const float> steps,
                     std::span<const float> zeros, Bytes codes) {
  const auto encode = zeros.empty() ? encode_groups<Format, kRounding, false>
                                    : encode_groups<Format, kRounding, Format::kIsInteger>;
  return encode(values, group, steps.data(), zeros.data(),
                reinterpret_cast<uint8_t*>(codes.data()));
}

SquareSums encode_on_target(const Quantization& how, std::span<const float> values, size_t group,
                            std::span<const float> steps, std::span<const float> zeros,
                            Bytes codes) {
  return with_format(how.codes, [&](auto format) {
    using Format = decltype(format);
    // A global scale is a float32, and makes the quotient one.
    switch (how.rule == ScaleRule::Float8 ? FloatFormat::Float32 : how.weight_format) {
      case FloatFormat::BFloat16:
        return encode_as<Format, FloatFormat::BFloat16>(values, group, steps, zeros, codes);
      case FloatFormat::Float16:
        return encode_as<Format, FloatFormat::Float16>(values, group, steps, zeros, codes);
      default:
        return encode_as<Format, FloatFormat::Float32>(values, group, steps, zeros, codes);
    }
  });
}

void decode_on_target(CodeFormat format, ConstBytes codes, size_t group,
                      std::span<const float> steps, std::span<const float> zeros,
                      std::span<float> values) {
  with_format(format, [=](auto kind) HWY_ATTR {
    for_each_group(values.size(), group, [=](size_t index, size_t first, size_t count) HWY_ATTR {
      const Reals step = real(steps[index]);
      const Reals zero = real(zeros.empty() ? 0 : zeros[index]);
      for_each_vector(count, [=](size_t at, size_t lanes) HWY_ATTR {
        const Bits bytes = hn::PromoteTo(Words(), load_at_most(Codes(), &codes[first + at], lanes));
        store_lanes(hn::Mul(hn::Sub(kind.decode(bytes), zero), step), &values[first + at], lanes);
      });
    });
  });
}

void fields_on_target(ConstBytes words, unsigned shift, unsigned bits, Bytes fields) {
  for_each_vector(fields.size(), [=](size_t at, size_t lanes) HWY_ATTR {
    const Bits low = hn::ShiftRightSame(load_at_most(Words(), &words[4 * at], 4 * lanes),
                                        static_cast<int>(shift));
    const Bits top = hn::ShiftLeftSame(low, static_cast<int>(8 - bits));
    store_lanes(hn::TruncateTo(Codes(), top), reinterpret_cast<uint8_t*>(&fields[at]), lanes);
  });
}

}  // namespace
}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graftwork::kernels {

HWY_EXPORT(magnitudes_on_target);
HWY_EXPORT(largest_on_target);
HWY_EXPORT(pairs_on_target);
HWY_EXPORT(ranges_on_target);
HWY_EXPORT(scales_on_target);
HWY_EXPORT(encode_on_target);
HWY_EXPORT(decode_on_target);
HWY_EXPORT(fields_on_target);

void find_magnitudes(std::span<const float> values, size_t group, std::span<float> magnitudes) {
  HWY_DYNAMIC_DISPATCH(magnitudes_on_target)(values, group, magnitudes);
}

float find_largest_magnitude(FloatFormat format, ConstBytes elements) {
  return HWY_DYNAMIC_DISPATCH(largest_on_target)(format, elements);
}

float find_largest_pair(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(pairs_on_target)(values);
}

void find_ranges(std::span<const float> values, size_t group, std::span<float> lows,
                 std::span<float> highs) {
  HWY_DYNAMIC_DISPATCH(ranges_on_target)(values, group, lows, highs);
}

void choose_scales(const Quantization& how, std::span<const float> lows,
                   std::span<const float> highs, const GroupScales& result) {
  HWY_DYNAMIC_DISPATCH(scales_on_target)(how, lows, highs, result);
}

SquareSums encode_codes(const Quantization& how, std::span<const float> values, size_t group,
                        std::span<const float> steps, std::span<const float> zeros, Bytes codes) {
  return HWY_DYNAMIC_DISPATCH(encode_on_target)(how, values, group, steps, zeros, codes);
}

void decode_codes(CodeFormat format, ConstBytes codes, size_t group, std::span<const float> steps,
                  std::span<const float> zeros, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(decode_on_target)(format, codes, group, steps, zeros, values);
}

void extract_fields(ConstBytes words, unsigned shift, unsigned bits, Bytes fields) {
  HWY_DYNAMIC_DISPATCH(fields_on_target)(words, shift, bits, fields);
}

}  // namespace graftwork::kernels
#endif
