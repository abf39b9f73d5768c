#include "internal/kernels/packing.h"

#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace {

/// A lane with one byte for each element of a packed byte.
template <int kBits>
using WideLane = hwy::UnsignedFromSize<8 / kBits>;

template <int kBits>
void unpack(ConstBytes packed, Bytes unpacked) {
  using Lane = WideLane<kBits>;
  const hn::ScalableTag<Lane> wide;
  const hn::Rebind<uint8_t, decltype(wide)> narrow;
  const auto element_mask = hn::Set(wide, (1U << kBits) - 1);
  for (size_t at = 0; at < packed.size(); at += hn::Lanes(wide)) {
    const size_t left = packed.size() - at;
    const auto bytes = hn::PromoteTo(wide, load_at_most(narrow, &packed[at], left));
    auto spread = hn::Zero(wide);
    for (int index = 0; index < 8 / kBits; ++index) {
      const auto element = hn::And(hn::ShiftRightSame(bytes, index * kBits), element_mask);
      spread = hn::Or(spread, hn::ShiftLeftSame(element, 8 * index + 8 - kBits));
    }
    store_at_most(spread, &unpacked[at * sizeof(Lane)], left * sizeof(Lane));
  }
}

template <int kBits>
void pack(ConstBytes unpacked, Bytes packed) {
  using Lane = WideLane<kBits>;
  const hn::ScalableTag<Lane> wide;
  const hn::Rebind<uint8_t, decltype(wide)> narrow;
  for (size_t at = 0; at < packed.size(); at += hn::Lanes(wide)) {
    const size_t left = packed.size() - at;
    const auto spread = load_at_most(wide, &unpacked[at * sizeof(Lane)], left * sizeof(Lane));
    auto bytes = hn::Zero(wide);
    for (int index = 0; index < 8 / kBits; ++index) {
      bytes = hn::Or(bytes, hn::ShiftRightSame(spread, (index + 1) * (8 - kBits)));
    }
    store_at_most(hn::TruncateTo(narrow, bytes), &packed[at], left);
  }
}

void unpack_on_target(unsigned bits, ConstBytes packed, Bytes unpacked) {
  (bits == 4 ? unpack<4> : unpack<2>)(packed, unpacked);
}

void pack_on_target(unsigned bits, ConstBytes unpacked, Bytes packed) {
  (bits == 4 ? pack<4> : pack<2>)(unpacked, packed);
}

}  // namespace
}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graftwork::kernels {

HWY_EXPORT(unpack_on_target);
HWY_EXPORT(pack_on_target);

void unpack_elements(unsigned bits, ConstBytes packed, Bytes unpacked) {
  HWY_DYNAMIC_DISPATCH(unpack_on_target)(bits, packed, unpacked);
}

void pack_elements(unsigned bits, ConstBytes unpacked, Bytes packed) {
  HWY_DYNAMIC_DISPATCH(pack_on_target)(bits, unpacked, packed);
}

}  // namespace graftwork::kernels
#endif
