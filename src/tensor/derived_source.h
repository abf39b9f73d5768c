#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "graftwork/tensor/source.h"
#include "internal/tensor/view.h"

namespace graftwork {

/// Reading this many unwanted bytes costs about as much as another system call.
inline constexpr int64_t kLargestGap = 2048;

/// A source that is computed from others as it is read. It knows what reading it costs, so that
/// steps on top of it need not multiply that.
class DerivedSource : public ByteSource {
 public:
  /// `scattered_row_bytes` is 0 if small reads are as cheap as large ones.
  DerivedSource(uint64_t size, int depth, uint64_t scattered_row_bytes)
      : ByteSource(size), depth_(depth), scattered_row_bytes_(scattered_row_bytes) {}

  /// Both are 0 for any other kind of source.
  static int depth_of(const ByteSource& source) {
    const auto* const derived = dynamic_cast<const DerivedSource*>(&source);
    return derived != nullptr ? derived->depth_ : 0;
  }
  static uint64_t scattered_row_bytes_of(const ByteSource& source) {
    const auto* const derived = dynamic_cast<const DerivedSource*>(&source);
    return derived != nullptr ? derived->scattered_row_bytes_ : 0;
  }

  std::vector<ScatteredRange> scattered_ranges() const final {
    if (scattered_row_bytes_ == 0 || size() == 0) {
      return {};
    }
    return {{0, size(), scattered_row_bytes_}};
  }

  /// A view of this source's elements, of `bits` each, that reads its inputs directly. Null if
  /// there is none.
  virtual SourcePtr merged_with(const StridedView& /*view*/, unsigned /*bits*/,
                                TensorStore* /*store*/) const {
    return nullptr;
  }

 private:
  int depth_;
  uint64_t scattered_row_bytes_;
};

/// A tensor that is `view` of `stored`, and has each of its elements once.
struct Permutation {
  Tensor stored;  ///< It has one axis, and is not derived from another.
  StridedView view;
};

std::optional<Permutation> as_permutation(const Tensor& tensor);

/// Calls `use(width)`, with a compile-time constant for the usual widths, so that a `memcpy` of one
/// element becomes a move.
template <typename Use>
void with_constant_width(size_t width, const Use& use) {
  switch (width) {
    case 1:
      return use(std::integral_constant<size_t, 1>());
    case 2:
      return use(std::integral_constant<size_t, 2>());
    case 4:
      return use(std::integral_constant<size_t, 4>());
    case 8:
      return use(std::integral_constant<size_t, 8>());
    default:
      return use(width);
  }
}

/// Elements under 8 bits are rearranged as a byte each. `unpack_elements` keeps wider ones as they
/// are, and `pack_elements` undoes it.
Tensor unpack_elements(const Tensor& tensor);
Tensor pack_elements(const Tensor& unpacked, DType dtype);

}  // namespace graftwork
