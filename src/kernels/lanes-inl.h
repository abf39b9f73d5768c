// Loads, stores and magnitudes, shared by the kernels. Highway includes this once for each target.
#if defined(GRAFTWORK_KERNELS_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFTWORK_KERNELS_LANES_INL_H
#undef GRAFTWORK_KERNELS_LANES_INL_H
#else
#define GRAFTWORK_KERNELS_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <limits>

#include "internal/kernels/two_four.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Payloads in a model file are seldom aligned, so memory is only ever addressed as bytes.

template <class D>
HWY_INLINE hn::Vec<D> load(D tag, const std::byte* from) {
  const hn::Repartition<uint8_t, D> bytes;
  return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from)));
}

/// Loads no more than `available` bytes; the other lanes are zero.
template <class D>
HWY_INLINE hn::Vec<D> load_at_most(D tag, const std::byte* from, size_t available) {
  const hn::Repartition<uint8_t, D> bytes;
  if (available >= hn::Lanes(bytes)) {  // A masked load is far slower on some CPUs.
    return load(tag, from);
  }
  return hn::BitCast(tag, hn::LoadN(bytes, reinterpret_cast<const uint8_t*>(from), available));
}

template <class V>
HWY_INLINE void store(V vector, std::byte* to) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  hn::StoreU(hn::BitCast(bytes, vector), bytes, reinterpret_cast<uint8_t*>(to));
}

template <class V>
HWY_INLINE void store_at_most(V vector, std::byte* to, size_t available) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  hn::StoreN(hn::BitCast(bytes, vector), bytes, reinterpret_cast<uint8_t*>(to), available);
}

template <class D>
HWY_INLINE size_t vector_bytes(D tag) {
  return hn::Lanes(tag) * sizeof(hn::TFromD<D>);
}

/// Maps elements, held as signed integers, to keys that order as their magnitudes do. One can be
/// taken from any key without wrapping, which is how ties are broken.
template <typename Lane, Encoding kEncoding>
struct Magnitude {
  using Type = Lane;
  static constexpr Lane kZeroKey = kEncoding == Encoding::Float ? 0 : -1;

  template <class V>
  static HWY_INLINE V key(V value) {
    const hn::DFromV<V> tag;
    const V below_sign = hn::Set(tag, std::numeric_limits<Lane>::max());
    if constexpr (kEncoding == Encoding::Float) {
      return hn::And(value, below_sign);
    } else if constexpr (kEncoding == Encoding::TwosComplement) {
      return hn::Sub(hn::Abs(value), hn::Set(tag, 1));
    } else {
      const auto is_nan = hn::Eq(value, hn::Not(below_sign));
      const V ordinary = hn::Sub(hn::And(value, below_sign), hn::Set(tag, 1));
      return hn::IfThenElse(is_nan, below_sign, ordinary);
    }
  }
};

template <typename Lane, class Kernel, class... Arguments>
auto run_for_encoding(Encoding encoding, Arguments... arguments) {
  if constexpr (sizeof(Lane) == 1) {
    if (encoding == Encoding::FloatOneZero) {
      return Kernel::template run<Magnitude<Lane, Encoding::FloatOneZero>>(arguments...);
    }
  }
  if (encoding == Encoding::TwosComplement) {
    return Kernel::template run<Magnitude<Lane, Encoding::TwosComplement>>(arguments...);
  }
  return Kernel::template run<Magnitude<Lane, Encoding::Float>>(arguments...);
}

/// Calls `Kernel::run<Magnitude>` for the format, so that no loop looks at the format again.
template <class Kernel, class... Arguments>
auto run_for_format(ElementFormat format, Arguments... arguments) {
  switch (format.bytes) {
    case 1:
      return run_for_encoding<int8_t, Kernel>(format.encoding, arguments...);
    case 2:
      return run_for_encoding<int16_t, Kernel>(format.encoding, arguments...);
    case 4:
      return run_for_encoding<int32_t, Kernel>(format.encoding, arguments...);
    default:
      return run_for_encoding<int64_t, Kernel>(format.encoding, arguments...);
  }
}

}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
