#include "tensor/piece.h"

#include <algorithm>

#include "internal/base/checked.h"
#include "internal/base/parallel.h"
#include "tensor/derived_source.h"

namespace graftwork {

uint64_t large_read_size(const Execution& execution) {
  constexpr uint64_t kMebibyte = uint64_t{1} << 20;
  constexpr uint64_t kForAllThreads = 48 * kMebibyte;
  return std::clamp(kForAllThreads / thread_count(execution), 2 * kMebibyte, 24 * kMebibyte);
}

uint64_t Piece::length_for(const Tensor& tensor, uint64_t unit, const Execution& execution) {
  const unsigned bits = bits_of(tensor.dtype());
  if (bits < 8 || DerivedSource::scattered_row_bytes_of(*tensor.source()) == 0) {
    return 0;
  }
  return large_read_size(execution) * 8 / bits / unit * unit;
}

Piece::Piece(const Tensor& whole, uint64_t length, uint64_t index) {
  const uint64_t bits = bits_of(whole.dtype());
  const uint64_t count = std::min(length, whole.element_count() - index * length);
  SourcePtr source =
      slice_source(whole.source(), index * length * bits / 8, divide_up(count * bits, 8));
  if (DerivedSource::scattered_row_bytes_of(*whole.source()) != 0) {
    const Bytes bytes = copy_.emplace(source->size()).bytes();
    source->read(0, bytes);
    source = borrowed_source(bytes, nullptr);
  }
  tensor_ = {whole.dtype(), {static_cast<int64_t>(count)}, std::move(source)};
}

}  // namespace graftwork
