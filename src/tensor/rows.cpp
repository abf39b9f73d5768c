#include "internal/tensor/rows.h"

#include <algorithm>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/tensor/window.h"

namespace graftwork {
namespace {

constexpr uint64_t kCachedRowBytes = uint64_t{256} << 10;
constexpr uint64_t kScatteredRowBytes = uint64_t{8} << 20;

}  // namespace

RowSource::RowSource(uint64_t rows, uint64_t row_bytes, RowMaker make, uint64_t rows_at_once)
    : ByteSource(checked_multiply(rows, row_bytes)),
      row_bytes_(row_bytes),
      rows_at_once_(rows_at_once),
      make_(std::move(make)) {}

std::vector<ScatteredRange> RowSource::scattered_ranges() const {
  std::vector<ScatteredRange> ranges;
  const uint64_t length = rows_at_once_ * row_bytes_;
  for (uint64_t begin = 0; length != 0 && begin < size(); begin += length) {
    ranges.push_back({begin, std::min(begin + length, size()), row_bytes_});
  }
  return ranges;
}

void RowSource::read_range(uint64_t offset, Bytes out) const {
  const uint64_t end = offset + out.size();
  for (uint64_t row = offset / row_bytes_; row * row_bytes_ < end;) {
    // A row that the range cuts is made by itself, so that the others are made in place.
    const bool is_cut = row * row_bytes_ < offset || (row + 1) * row_bytes_ > end;
    const uint64_t whole = is_cut ? 1 : end / row_bytes_ - row;
    const uint64_t count =
        rows_at_once_ == 0 ? whole : std::min(rows_at_once_, divide_up(end, row_bytes_) - row);
    fill_overlap(row * row_bytes_, count * row_bytes_, out, offset,
                 [&](Bytes rows) { make_(row, count, rows); });
    row += count;
  }
}

uint64_t rows_at_once_for(const Tensor& input, uint64_t row_bytes) {
  const bool is_scattered = row_bytes != 0 && !input.source()->scattered_ranges().empty();
  return is_scattered ? divide_up(kScatteredRowBytes, row_bytes) : 0;
}

void visit_float_rows(const Tensor& tensor, uint64_t width, uint64_t first, uint64_t count,
                      const std::function<void(uint64_t, std::span<float>)>& use) {
  const kernels::FloatFormat format = float_format(tensor.dtype()).value_or(kernels::FloatFormat());
  const uint64_t row_bytes = width * bits_of(tensor.dtype()) / 8;
  const uint64_t at_once =
      std::max(rows_at_once_for(tensor, row_bytes), divide_up(kCachedRowBytes, row_bytes));
  const Scratch buffer(width * sizeof(float));
  const std::span values(reinterpret_cast<float*>(buffer.bytes().data()), width);
  for (uint64_t done = 0; done < count; done += at_once) {
    const uint64_t rows = std::min(at_once, count - done);
    const Window window(*tensor.source(), (first + done) * row_bytes, rows * row_bytes);
    for (uint64_t row = 0; row < rows; ++row) {
      kernels::widen_floats(format, window.bytes().subspan(row * row_bytes, row_bytes), values);
      use(first + done + row, values);
    }
  }
}

}  // namespace graftwork
