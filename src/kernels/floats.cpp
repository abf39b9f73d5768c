#include "internal/kernels/floats.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/floats.cpp"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

#include "internal/base/scratch.h"
#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Words = hn::Rebind<uint32_t, Floats>;
using Halves = hn::Rebind<uint16_t, Floats>;
using Float16s = hn::Rebind<hwy::float16_t, Floats>;

/// Calls `step(index, lanes)` for each vector. All but the last have a constant number of lanes.
template <class Step>
HWY_INLINE void for_each_vector(size_t count, const Step& step) {
  const size_t lanes = hn::Lanes(Floats());
  size_t index = 0;
  for (; index + lanes <= count; index += lanes) {
    step(index, lanes);
  }
  if (index < count) {
    step(index, count - index);
  }
}

/// Without F16C, Highway takes the top exponent for an ordinary one.
HWY_INLINE hn::Vec<Floats> from_float16(hn::Vec<Halves> halves) {
  const Words words;
  const auto top = hn::Set(words, 0x7C00);
  const auto bits = hn::PromoteTo(words, halves);
  const auto plain = hn::BitCast(words, hn::PromoteTo(Floats(), hn::BitCast(Float16s(), halves)));
  const auto special = hn::Or(plain, hn::Set(words, 0x7F800000));
  return hn::BitCast(Floats(), hn::IfThenElse(hn::Eq(hn::And(bits, top), top), special, plain));
}

HWY_INLINE hn::Vec<Halves> to_bfloat16(hn::Vec<Floats> values) {
  const Words words;
  const auto bits = hn::BitCast(words, values);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::Add(bits, hn::Add(is_odd, hn::Set(words, 0x7FFF)));
  const auto quiet_nan = hn::Or(bits, hn::Set(words, 0x400000));
  const auto result = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), quiet_nan, rounded);
  return hn::TruncateTo(Halves(), hn::ShiftRight<16>(result));
}

void widen_on_target(FloatFormat format, ConstBytes from, std::span<float> to) {
  for_each_vector(to.size(), [=](size_t index, size_t lanes) HWY_ATTR {
    const auto halves = load_at_most(Halves(), &from[2 * index], 2 * lanes);
    const auto values =
        format == FloatFormat::Float16
            ? from_float16(halves)
            : hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
    hn::StoreN(values, Floats(), &to[index], lanes);
  });
}

void narrow_on_target(std::span<const float> from, FloatFormat format, Bytes to) {
  for_each_vector(from.size(), [=](size_t index, size_t lanes) HWY_ATTR {
    const auto values = hn::LoadN(Floats(), &from[index], lanes);
    const auto halves = format == FloatFormat::Float16
                            ? hn::BitCast(Halves(), hn::DemoteTo(Float16s(), values))
                            : to_bfloat16(values);
    store_at_most(halves, &to[2 * index], 2 * lanes);
  });
}

uint64_t clamp_on_target(std::span<float> values, float limit) {
  uint64_t count = 0;
  for_each_vector(values.size(), [=, &count](size_t index, size_t lanes) HWY_ATTR {
    const Floats floats;
    const auto bound = hn::Set(floats, limit);
    const auto vector = hn::LoadN(floats, &values[index], lanes);
    const auto outside = hn::And(hn::Gt(hn::Abs(vector), bound), hn::IsFinite(vector));
    if (!hn::AllFalse(floats, outside)) {
      count += hn::CountTrue(floats, outside);
      const auto clamped = hn::IfThenElse(outside, hn::CopySign(bound, vector), vector);
      hn::StoreN(clamped, floats, &values[index], lanes);
    }
  });
  return count;
}

void multiply_on_target(std::span<float> values, std::span<const float> factors) {
  for_each_vector(values.size(), [=](size_t index, size_t lanes) HWY_ATTR {
    const Floats floats;
    const auto factor = factors.size() == 1 ? hn::Set(floats, factors[0])
                                            : hn::LoadN(floats, &factors[index], lanes);
    const auto product = hn::Mul(hn::LoadN(floats, &values[index], lanes), factor);
    hn::StoreN(product, floats, &values[index], lanes);
  });
}

}  // namespace
}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graftwork::kernels {

HWY_EXPORT(widen_on_target);
HWY_EXPORT(narrow_on_target);
HWY_EXPORT(clamp_on_target);
HWY_EXPORT(multiply_on_target);

void widen_floats(FloatFormat format, ConstBytes from, std::span<float> to) {
  if (format == FloatFormat::Float32) {
    copy_overlap(from, 0, std::as_writable_bytes(to), 0);
  } else {
    HWY_DYNAMIC_DISPATCH(widen_on_target)(format, from, to);
  }
}

void narrow_floats(std::span<const float> from, FloatFormat format, Bytes to) {
  if (format == FloatFormat::Float32) {
    copy_overlap(std::as_bytes(from), 0, to, 0);
  } else {
    HWY_DYNAMIC_DISPATCH(narrow_on_target)(from, format, to);
  }
}

uint64_t clamp_floats(std::span<float> values, float limit) {
  return HWY_DYNAMIC_DISPATCH(clamp_on_target)(values, limit);
}

void multiply_floats(std::span<float> values, std::span<const float> factors) {
  HWY_DYNAMIC_DISPATCH(multiply_on_target)(values, factors);
}

}  // namespace graftwork::kernels
#endif
