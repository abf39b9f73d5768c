#include "internal/kernels/two_four.h"

#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace {

constexpr size_t kBlockBytes = 16;  // Byte shuffles stay within blocks of this size.

template <class V>
HWY_INLINE V median(V first, V second, V third) {
  return hn::Max(hn::Min(first, second), hn::Min(hn::Max(first, second), third));
}

/// The key of each lane's partner in its group of four adjacent lanes: lane i gets lane i ^ kFlip.
template <int kFlip, class V>
HWY_INLINE V partner(V keys) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  const auto position = hn::And(hn::Iota(bytes, 0), hn::Set(bytes, kBlockBytes - 1));
  const auto from = hn::Xor(position, hn::Set(bytes, kFlip * sizeof(hn::TFromV<V>)));
  return hn::BitCast(hn::DFromV<V>(), hn::TableLookupBytes(hn::BitCast(bytes, keys), from));
}

// An element stays if it beats two of the other three, that is, their median. The keys of earlier
// elements are lowered by one, so that they lose ties.

template <class M, class V>
HWY_INLINE V prune_adjacent(V values) {
  const hn::DFromV<V> tag;
  const V one = hn::Set(tag, 1);
  const V lane = hn::And(hn::Iota(tag, 0), hn::Set(tag, 3));
  const V is_odd = hn::And(lane, one);
  const V is_in_second_pair = hn::Min(hn::And(lane, hn::Set(tag, 2)), one);

  const V keys = M::key(values);
  const V bar =
      median(hn::Sub(partner<2>(keys), is_in_second_pair),
             hn::Sub(partner<3>(keys), is_in_second_pair), hn::Sub(partner<1>(keys), is_odd));
  return hn::IfThenElseZero(hn::Gt(keys, bar), values);
}

template <class M, class V>
HWY_INLINE void prune_columns(V& row0, V& row1, V& row2, V& row3) {
  const V one = hn::Set(hn::DFromV<V>(), 1);
  const V key0 = M::key(row0);
  const V key1 = M::key(row1);
  const V key2 = M::key(row2);
  const V key3 = M::key(row3);
  const V lowered0 = hn::Sub(key0, one);
  const V lowered1 = hn::Sub(key1, one);
  const V lowered2 = hn::Sub(key2, one);
  row0 = hn::IfThenElseZero(hn::Gt(key0, median(key2, key3, key1)), row0);
  row1 = hn::IfThenElseZero(hn::Gt(key1, median(key2, key3, lowered0)), row1);
  row2 = hn::IfThenElseZero(hn::Gt(key2, median(lowered0, lowered1, key3)), row2);
  row3 = hn::IfThenElseZero(hn::Gt(key3, median(lowered0, lowered1, lowered2)), row3);
}

struct Prune {
  template <class M>
  static void adjacent(const std::byte* in, std::byte* out, size_t size) {
    const hn::ScalableTag<typename M::Type> tag;
    const size_t step = vector_bytes(tag);
    size_t at = 0;
    for (; at + step <= size; at += step) {
      store(prune_adjacent<M>(load(tag, in + at)), out + at);
    }
    store_at_most(prune_adjacent<M>(load_at_most(tag, in + at, size - at)), out + at, size - at);
  }

  /// One vector from each of four rows. The rows are stored in order.
  template <class M, class D>
  static HWY_INLINE void columns(D tag, const std::byte* in, std::byte* out, size_t row) {
    auto row0 = load(tag, in);
    auto row1 = load(tag, in + row);
    auto row2 = load(tag, in + 2 * row);
    auto row3 = load(tag, in + 3 * row);
    prune_columns<M>(row0, row1, row2, row3);
    store(row0, out);
    store(row1, out + row);
    store(row2, out + 2 * row);
    store(row3, out + 3 * row);
  }

  /// Rows of at least one vector. The last vector of a row overlaps the one before it.
  template <class M>
  static void long_rows(const std::byte* in, std::byte* out, size_t size, size_t row) {
    const hn::ScalableTag<typename M::Type> tag;
    const size_t step = vector_bytes(tag);
    for (size_t block = 0; block < size; block += 4 * row) {
      const size_t last = block + row - step;
      for (size_t at = block; at < last; at += step) {
        columns<M>(tag, in + at, out + at, row);
      }
      columns<M>(tag, in + last, out + last, row);
    }
  }

  /// Rows shorter than a vector, as in a 3x3 convolution. Each store spills past its row and the
  /// next store mends that, which is faster than masking. Only the last blocks are masked.
  template <class M, class D>
  static void short_rows(D tag, const std::byte* in, std::byte* out, size_t size, size_t row) {
    size_t at = 0;
    for (; at + 3 * row + vector_bytes(tag) <= size; at += 4 * row) {
      columns<M>(tag, in + at, out + at, row);
    }
    for (; at < size; at += 4 * row) {
      auto row0 = load_at_most(tag, in + at, row);
      auto row1 = load_at_most(tag, in + at + row, row);
      auto row2 = load_at_most(tag, in + at + 2 * row, row);
      auto row3 = load_at_most(tag, in + at + 3 * row, row);
      prune_columns<M>(row0, row1, row2, row3);
      store_at_most(row0, out + at, row);
      store_at_most(row1, out + at + row, row);
      store_at_most(row2, out + at + 2 * row, row);
      store_at_most(row3, out + at + 3 * row, row);
    }
  }

  template <class M>
  static void run(size_t stride, ConstBytes in, Bytes out) {
    using Lane = M::Type;
    const hn::ScalableTag<Lane> full;
    const hn::CappedTag<Lane, 32 / sizeof(Lane)> narrow;
    const size_t row = stride * sizeof(Lane);
    if (stride == 1 && 4 * sizeof(Lane) <= kBlockBytes) {
      adjacent<M>(in.data(), out.data(), in.size());
    } else if (row >= vector_bytes(full)) {
      long_rows<M>(in.data(), out.data(), in.size(), row);
    } else if (row <= vector_bytes(narrow)) {
      short_rows<M>(narrow, in.data(), out.data(), in.size(), row);
    } else {
      short_rows<M>(full, in.data(), out.data(), in.size(), row);
    }
  }
};

// A group is dense if its third largest key is above that of zero.
struct IsTwoFour {
  template <class M, class V>
  static HWY_INLINE V third_largest(V key0, V key1, V key2, V key3) {
    const V larger_of_lows = hn::Max(hn::Min(key0, key1), hn::Min(key2, key3));
    const V smaller_of_highs = hn::Min(hn::Max(key0, key1), hn::Max(key2, key3));
    return hn::Min(larger_of_lows, smaller_of_highs);
  }

  template <class M, class V>
  static HWY_INLINE V of_adjacent(V values) {
    const V keys = M::key(values);
    return third_largest<M>(keys, partner<1>(keys), partner<2>(keys), partner<3>(keys));
  }

  template <class M>
  static bool run(size_t stride, ConstBytes in) {
    using Lane = M::Type;
    const hn::ScalableTag<Lane> tag;
    const size_t step = vector_bytes(tag);
    const size_t row = stride * sizeof(Lane);
    const auto zero = hn::Set(tag, M::kZeroKey);
    auto worst = zero;

    if (stride == 1 && 4 * sizeof(Lane) <= kBlockBytes) {
      for (size_t at = 0; at < in.size(); at += step) {
        worst = hn::Max(worst, of_adjacent<M>(load_at_most(tag, &in[at], in.size() - at)));
      }
      return hn::AllTrue(tag, hn::Eq(worst, zero));
    }
    for (size_t block = 0; block < in.size(); block += 4 * row) {
      for (size_t column = 0; column < row; column += step) {
        const std::byte* const top = &in[block + column];
        const size_t left = row - column;
        worst = hn::Max(worst, third_largest<M>(M::key(load_at_most(tag, top, left)),
                                                M::key(load_at_most(tag, top + row, left)),
                                                M::key(load_at_most(tag, top + 2 * row, left)),
                                                M::key(load_at_most(tag, top + 3 * row, left))));
      }
    }
    return hn::AllTrue(tag, hn::Eq(worst, zero));
  }
};

struct CountZeros {
  template <class M>
  static uint64_t run(ConstBytes in) {
    const hn::ScalableTag<typename M::Type> tag;
    const auto zero = hn::Set(tag, M::kZeroKey);
    uint64_t others = 0;
    for (size_t at = 0; at < in.size(); at += vector_bytes(tag)) {
      const auto keys = M::key(load_at_most(tag, &in[at], in.size() - at));
      others += hn::CountTrue(tag, hn::Gt(keys, zero));
    }
    return in.size() / sizeof(typename M::Type) - others;
  }
};

void prune_on_target(ElementFormat format, size_t stride, ConstBytes in, Bytes out) {
  run_for_format<Prune>(format, stride, in, out);
}

bool is_two_four_on_target(ElementFormat format, size_t stride, ConstBytes in) {
  return run_for_format<IsTwoFour>(format, stride, in);
}

uint64_t count_zeros_on_target(ElementFormat format, ConstBytes in) {
  return run_for_format<CountZeros>(format, in);
}

}  // namespace
}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graftwork::kernels {

HWY_EXPORT(prune_on_target);
HWY_EXPORT(is_two_four_on_target);
HWY_EXPORT(count_zeros_on_target);

void prune_two_four(ElementFormat format, size_t stride, ConstBytes in, Bytes out) {
  HWY_DYNAMIC_DISPATCH(prune_on_target)(format, stride, in, out);
}

bool is_two_four(ElementFormat format, size_t stride, ConstBytes in) {
  return HWY_DYNAMIC_DISPATCH(is_two_four_on_target)(format, stride, in);
}

uint64_t count_zeros(ElementFormat format, ConstBytes in) {
  return HWY_DYNAMIC_DISPATCH(count_zeros_on_target)(format, in);
}

}  // namespace graftwork::kernels
#endif
