#include "sparse/encode.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>

#include "internal/base/checked.h"
#include "internal/kernels/bitmask.h"
#include "sparse/row_padding.h"

namespace graftwork::sparse {
namespace {

/// For each tile and for the end, how many elements are selected before it.
std::vector<uint64_t> selected_before(const Tensor& dense, Selection selection,
                                      const SparsityProfile& profile) {
  std::vector<uint64_t> starts = {0};
  for (uint64_t first = 0; first < dense.element_count(); first += kTileElements) {
    const uint64_t count = selection == Selection::TwoOfFour
                               ? std::min(kTileElements, dense.element_count() - first) / 2
                               : profile.tile_nonzeros.at(first / kTileElements);
    starts.push_back(starts.back() + count);
  }
  return starts;
}

class ValuesSource final : public ByteSource {
 public:
  ValuesSource(Tensor dense, Selection selection, std::vector<uint64_t> starts)
      : ByteSource(starts.back() * (bits_of(dense.dtype()) / 8)),
        dense_(std::move(dense)),
        selection_(selection),
        starts_(std::move(starts)) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    const uint64_t width = bits_of(dense_.dtype()) / 8;
    auto start = std::ranges::upper_bound(starts_, offset / width) - 1;
    for (; *start * width < offset + out.size(); ++start) {
      const auto tile = static_cast<uint64_t>(start - starts_.begin());
      const uint64_t count = start[1] - start[0];
      fill_overlap(*start * width, count * width, out, offset, [&](Bytes values) {
        if (compact_tile(dense_, selection_, tile * kTileElements, values) != count) {
          throw Error(ErrorCode::Io, "a tensor changed between being scanned and being compressed");
        }
      });
    }
  }

  Tensor dense_;
  Selection selection_;
  std::vector<uint64_t> starts_;
};

class FlatMaskSource final : public ByteSource {
 public:
  FlatMaskSource(Tensor dense, Selection selection)
      : ByteSource(divide_up(dense.element_count(), 8)),
        dense_(std::move(dense)),
        selection_(selection) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    for (uint64_t done = 0; done < out.size(); done += kTileElements / 8) {
      const uint64_t count = std::min(kTileElements, 8 * (out.size() - done));
      const MaskedRun run(dense_, selection_, 8 * (offset + done), count);
      copy_overlap(run.mask(), done, out, 0);
    }
  }

  Tensor dense_;
  Selection selection_;
};

class RowOffsetsSource final : public ByteSource {
 public:
  RowOffsetsSource(Tensor dense, std::vector<uint64_t> starts)
      : ByteSource(row_count(dense.shape()) * sizeof(int64_t)),
        dense_(std::move(dense)),
        starts_(std::move(starts)) {}

 private:
  /// Calls `visit(row, non-zeros before it in the whole tensor)` for the rows in [first, last).
  void for_each_row_start(uint64_t first, uint64_t last,
                          const std::function<void(uint64_t, uint64_t)>& visit) const {
    const auto columns = static_cast<uint64_t>(dense_.shape().back());
    for (uint64_t row = first; row < last;) {
      const uint64_t tile = row * columns / kTileElements;
      const MaskedRun run(dense_, Selection::Nonzeros, tile * kTileElements, kTileElements);
      uint64_t whole_bytes = 0;
      uint64_t before = starts_[tile];
      for (; row < last && row * columns / kTileElements == tile; ++row) {
        const ConstBytes rest = run.mask().subspan(whole_bytes);
        const uint64_t bits = row * columns % kTileElements - 8 * whole_bytes;
        visit(row, before + count_leading_bits(rest, bits));
        before += kernels::count_bits(rest.first(bits / 8));
        whole_bytes += bits / 8;
      }
    }
  }

  /// Above rank 2, each entry sums only the rows that share its indices on the middle axes.
  void sum_along_first_axis(uint64_t first, std::vector<uint64_t>& offsets) const {
    const uint64_t period = row_count(dense_.shape()) / static_cast<uint64_t>(dense_.shape()[0]);
    std::vector<uint64_t> sums(std::min<uint64_t>(period, offsets.size()));
    const auto slot_of = [&](uint64_t row) { return (row + period - first % period) % period; };
    uint64_t previous_start = 0;
    for_each_row_start(0, first + offsets.size(), [&](uint64_t row, uint64_t start) {
      if (row != 0 && slot_of(row - 1) < sums.size()) {
        sums[slot_of(row - 1)] += start - previous_start;
      }
      if (row >= first) {
        offsets[row - first] = sums[slot_of(row)];
      }
      previous_start = start;
    });
  }

  void read_range(uint64_t offset, Bytes out) const override {
    const uint64_t first = offset / sizeof(int64_t);
    std::vector<uint64_t> offsets(divide_up(offset + out.size(), sizeof(int64_t)) - first);
    if (dense_.shape().size() > 2) {
      sum_along_first_axis(first, offsets);
    } else {
      for_each_row_start(first, first + offsets.size(),
                         [&](uint64_t row, uint64_t start) { offsets[row - first] = start; });
    }
    copy_overlap(std::as_bytes(std::span(offsets)), first * sizeof(int64_t), out, offset);
  }

  Tensor dense_;
  std::vector<uint64_t> starts_;
};

Shape leading_axes(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

}  // namespace

uint64_t row_count(const Shape& shape) { return count_elements(leading_axes(shape)); }

Shape mask_shape_for(Shape shape) {
  shape.back() = static_cast<int64_t>(divide_up(shape.back(), 8));
  return shape;
}

SourcePtr selected_values(const Tensor& dense, Selection selection,
                          const SparsityProfile& profile) {
  return std::make_shared<ValuesSource>(dense, selection,
                                        selected_before(dense, selection, profile));
}

Tensor selection_mask(const Tensor& dense, Selection selection) {
  const Shape& shape = dense.shape();
  return {
      DType::UInt8, mask_shape_for(shape),
      pad_rows(std::make_shared<FlatMaskSource>(dense, selection), row_count(shape), shape.back())};
}

Tensor row_offsets(const Tensor& dense, const SparsityProfile& profile) {
  return {DType::Int64, leading_axes(dense.shape()),
          std::make_shared<RowOffsetsSource>(dense,
                                             selected_before(dense, Selection::Nonzeros, profile))};
}

}  // namespace graftwork::sparse
