#include "sparse/row_padding.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"

namespace graftwork::sparse {
namespace {

/// Sets `count` bits of `to`, which are clear, as those of `from` are set.
void copy_bits(ConstBytes from, uint64_t from_bit, Bytes to, uint64_t to_bit, uint64_t count) {
  while (count != 0) {
    const uint64_t step = std::min({count, 8 - from_bit % 8, 8 - to_bit % 8});
    const unsigned bits = std::to_integer<unsigned>(from[from_bit / 8]) >> from_bit % 8;
    to[to_bit / 8] |= static_cast<std::byte>((bits & ((1U << step) - 1)) << to_bit % 8);
    from_bit += step;
    to_bit += step;
    count -= step;
  }
}

/// Rows of bits with another distance from the start of one to the start of the next.
class RespacedSource final : public ByteSource {
 public:
  RespacedSource(SourcePtr from, uint64_t rows, uint64_t columns, uint64_t from_pitch,
                 uint64_t pitch)
      : ByteSource(divide_up(rows * pitch, 8)),
        from_(std::move(from)),
        rows_(rows),
        columns_(columns),
        from_pitch_(from_pitch),
        pitch_(pitch) {}

 private:
  /// The place in the other source of our bit `bit`, or of the end of its row if it is a spare one.
  uint64_t source_bit(uint64_t bit) const {
    return bit / pitch_ * from_pitch_ + std::min(bit % pitch_, columns_);
  }

  void read_range(uint64_t offset, Bytes out) const override {
    const uint64_t begin = 8 * offset;
    const uint64_t end = std::min(8 * (offset + out.size()), rows_ * pitch_);
    const uint64_t first_byte = source_bit(begin) / 8;
    const Scratch from(divide_up(source_bit(end), 8) - first_byte);
    from_->read(first_byte, from.bytes());
    std::ranges::fill(out, std::byte{0});
    for (uint64_t bit = begin; bit < end; bit = (bit / pitch_ + 1) * pitch_) {
      const uint64_t count = std::min(columns_ - bit % pitch_, end - bit);
      copy_bits(from.bytes(), source_bit(bit) - 8 * first_byte, out, bit - begin, count);
    }
  }

  SourcePtr from_;
  uint64_t rows_;
  uint64_t columns_;
  uint64_t from_pitch_;
  uint64_t pitch_;
};

}  // namespace

SourcePtr pad_rows(SourcePtr flat_mask, uint64_t rows, uint64_t columns) {
  if (columns % 8 == 0) {
    return flat_mask;
  }
  return std::make_shared<RespacedSource>(std::move(flat_mask), rows, columns, columns,
                                          round_up(columns, 8));
}

SourcePtr unpad_rows(SourcePtr stored_mask, uint64_t rows, uint64_t columns) {
  if (columns % 8 == 0) {
    return stored_mask;
  }
  return std::make_shared<RespacedSource>(std::move(stored_mask), rows, columns,
                                          round_up(columns, 8), columns);
}

}  // namespace graftwork::sparse
