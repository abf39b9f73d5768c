// Vectors of floats, shared by the kernels. Highway includes this once for each target.
#if defined(GRAFTWORK_KERNELS_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFTWORK_KERNELS_FLOATS_INL_H
#undef GRAFTWORK_KERNELS_FLOATS_INL_H
#else
#define GRAFTWORK_KERNELS_FLOATS_INL_H
#endif

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {

// No group of a quantized weight is shorter than 16.
using Floats = hn::CappedTag<float, 16>;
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

/// As `LoadN`, which is far slower than a plain load on some CPUs.
HWY_INLINE hn::Vec<Floats> load_floats(const float* from, size_t lanes) {
  return lanes == hn::Lanes(Floats()) ? hn::LoadU(Floats(), from)
                                      : hn::LoadN(Floats(), from, lanes);
}

template <class V>
HWY_INLINE void store_lanes(V vector, hn::TFromV<V>* to, size_t lanes) {
  const hn::DFromV<V> tag;
  lanes == hn::Lanes(tag) ? hn::StoreU(vector, tag, to) : hn::StoreN(vector, tag, to, lanes);
}

}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
