#include "internal/kernels/random.h"

#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace {

void fill_on_target(uint64_t key, Bytes out) {
  const hn::ScalableTag<uint32_t> tag;
  const auto high_key = hn::Set(tag, static_cast<uint32_t>(key >> 32));
  const auto lanes = hn::Set(tag, static_cast<uint32_t>(hn::Lanes(tag)));
  auto counter = hn::Add(hn::Iota(tag, 0), hn::Set(tag, static_cast<uint32_t>(key)));
  for (size_t at = 0; at < out.size(); at += vector_bytes(tag)) {
    // The shifts and multipliers of MurmurHash3's finalizer, with the key mixed in halfway.
    auto word = hn::Xor(counter, hn::ShiftRight<16>(counter));
    word = hn::Xor(hn::Mul(word, hn::Set(tag, 0x85EBCA6BU)), high_key);
    word = hn::Xor(word, hn::ShiftRight<13>(word));
    word = hn::Mul(word, hn::Set(tag, 0xC2B2AE35U));
    word = hn::Xor(word, hn::ShiftRight<16>(word));
    store_at_most(word, &out[at], out.size() - at);
    counter = hn::Add(counter, lanes);
  }
}

template <typename Float>
void scale(ConstBytes bits, int32_t shift, float step, Bytes out) {
  const hn::ScalableTag<float> floats;
  const hn::RebindToSigned<decltype(floats)> integers;
  const hn::Rebind<int16_t, decltype(floats)> shorts;
  const size_t count = bits.size() / sizeof(int16_t);
  for (size_t at = 0; at < count; at += hn::Lanes(floats)) {
    const size_t left = count - at;
    const auto random = hn::PromoteTo(integers, load_at_most(shorts, &bits[2 * at], 2 * left));
    const auto level = hn::Add(hn::Add(random, random), hn::Set(integers, shift + 1));
    const auto value = hn::Mul(hn::ConvertTo(floats, level), hn::Set(floats, step));
    if constexpr (sizeof(Float) == sizeof(float)) {
      store_at_most(value, &out[4 * at], 4 * left);
    } else {
      const hn::Rebind<Float, decltype(floats)> halves;
      store_at_most(hn::DemoteTo(halves, value), &out[2 * at], 2 * left);
    }
  }
}

void scale_on_target(ConstBytes bits, int32_t shift, float step, FloatFormat format, Bytes out) {
  switch (format) {
    case FloatFormat::Float32:
      scale<float>(bits, shift, step, out);
      break;
    case FloatFormat::Float16:
      scale<hwy::float16_t>(bits, shift, step, out);
      break;
    case FloatFormat::BFloat16:
      scale<hwy::bfloat16_t>(bits, shift, step, out);
      break;
  }
}

}  // namespace
}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graftwork::kernels {

HWY_EXPORT(fill_on_target);
HWY_EXPORT(scale_on_target);

void fill_random_bits(uint64_t key, Bytes out) { HWY_DYNAMIC_DISPATCH(fill_on_target)(key, out); }

void scale_random_bits(ConstBytes bits, int32_t shift, float step, FloatFormat format, Bytes out) {
  HWY_DYNAMIC_DISPATCH(scale_on_target)(bits, shift, step, format, out);
}

}  // namespace graftwork::kernels
#endif
