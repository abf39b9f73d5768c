#pragma once

#include <cstdint>

#include "internal/base/scratch.h"
#include "internal/sparse/format.h"
#include "internal/tensor/window.h"

namespace graftwork::sparse {

/// Dense tensors are handled in tiles of this many elements.
inline constexpr uint64_t kTileElements = 65536;

/// Which elements are stored.
enum class Selection : uint8_t {
  Nonzeros,
  TwoOfFour,  ///< The non-zeros, and as many zeros as make two in each group.
};

/// A run of a dense tensor, with its mask in one of the calling thread's buffers.
class MaskedRun {
 public:
  /// `first` is a multiple of 8. The run stops at the end of the tensor.
  MaskedRun(const Tensor& dense, Selection selection, uint64_t first, uint64_t most);

  uint64_t element_count() const { return count_; }
  ConstBytes elements() const { return elements_.bytes(); }
  ConstBytes mask() const { return mask_.bytes(); }

  /// Turns a mask of non-zeros into one of two in four. A denser group keeps all its bits.
  void fill_groups();

 private:
  void fill_float8_groups();

  DType dtype_;
  uint64_t count_;
  Window elements_;
  Scratch mask_;
};

/// Fills `values` with the selected elements of the tile that starts at element `first`. Returns
/// how many there are, which is only right if that is what `values` has room for.
uint64_t compact_tile(const Tensor& dense, Selection selection, uint64_t first, Bytes values);

/// The set bits among the first `count` of `mask`.
uint64_t count_leading_bits(ConstBytes mask, uint64_t count);

}  // namespace graftwork::sparse
