#include <algorithm>
#include <cstring>

#include "internal/base/scratch.h"
#include "internal/tensor/assemble.h"
#include "internal/tensor/spill.h"
#include "tensor/derived_source.h"

namespace graftwork {
namespace {

constexpr uint64_t kIndicesAtOnce = uint64_t{32} << 10;
constexpr uint64_t kStagedRowsBytes = uint64_t{256} << 10;
constexpr uint64_t kLongestStagedRow = uint64_t{16} << 20;
constexpr uint64_t kLargestTensorReadAgain = uint64_t{128} << 20;

/// Indices into an axis, which are read when they are needed, since they may be many.
struct Indices {
  Tensor tensor;
  int64_t length = 0;  ///< Of the axis.

  /// Calls `visit(first, block)` for those from `begin` up to `end`, with none negative.
  template <typename Visit>
  void for_each_block(uint64_t begin, uint64_t end, const Visit& visit) const {
    const uint64_t width = bits_of(tensor.dtype()) / 8;
    for (uint64_t first = begin; first < end; first += kIndicesAtOnce) {
      const uint64_t count = std::min(kIndicesAtOnce, end - first);
      const Tensor part(tensor.dtype(), {static_cast<int64_t>(count)},
                        slice_source(tensor.source(), first * width, count * width));
      std::vector<int64_t> block = part.leading_integers(count);
      for (int64_t& index : block) {
        index += index < 0 ? length : 0;
        if (index < 0 || index >= length) {
          throw Error(ErrorCode::InvalidInput, "an index lies outside its axis");
        }
      }
      visit(first, block);
    }
  }
};

/// The source is rows of `indices.length` slabs. Each row of the result has one for each index.
class TakenSource final : public DerivedSource {
 public:
  TakenSource(uint64_t size, SourcePtr whole, Indices indices, uint64_t slab_bytes)
      : DerivedSource(size, std::max(depth_of(*whole), depth_of(*indices.tensor.source())) + 1,
                      slab_bytes < kLargestGap ? indices.tensor.element_count() * slab_bytes : 0),
        whole_(std::move(whole)),
        indices_(std::move(indices)),
        slab_bytes_(slab_bytes),
        row_bytes_(indices_.length * slab_bytes) {}

 private:
  /// Slabs from `begin` up to `end` in each of some rows. Several rows must be whole ones.
  struct Piece {
    uint64_t first_row = 0;
    uint64_t rows = 1;
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  /// Calls `copy(from, to)` with each slab's offset in the piece's rows and in the result.
  template <typename Copy>
  void for_each_slab(const Piece& piece, const Copy& given) const {
    indices_.for_each_block(piece.begin, piece.end, [&](uint64_t first, const auto& block) {
      // These are local, since a copy through bytes might change any member for all the compiler
      // knows.
      const uint64_t slab = slab_bytes_;
      const Copy copy = given;
      const std::span<const int64_t> list = block;
      for (uint64_t row = 0; row < piece.rows; ++row) {
        const uint64_t from = row * row_bytes_;
        uint64_t to = (row * (piece.end - piece.begin) + first - piece.begin) * slab;
        for (const int64_t index : list) {
          copy(from + index * slab, to);
          to += slab;
        }
      }
    });
  }

  void read_piece(const Piece& piece, Bytes out) const {
    const uint64_t start = piece.first_row * row_bytes_;
    if (slab_bytes_ >= kLargestGap ||
        row_bytes_ > std::min(kLongestStagedRow, (piece.end - piece.begin) * kLargestGap)) {
      for_each_slab(piece, [&](uint64_t from, uint64_t to) {
        whole_->read(start + from, out.subspan(to, slab_bytes_));
      });
      return;
    }
    const Scratch stage(piece.rows * row_bytes_);
    whole_->read(start, stage.bytes());
    with_constant_width(slab_bytes_, [&](auto width) {
      for_each_slab(piece, [width, source = stage.bytes().data(), target = out.data()](
                               uint64_t from, uint64_t to) {
        std::memcpy(target + to, source + from, width);
      });
    });
  }

  void read_range(uint64_t offset, Bytes out) const override {
    const uint64_t count = indices_.tensor.element_count();
    while (!out.empty()) {
      const uint64_t slab = offset / slab_bytes_;
      const uint64_t within = offset % slab_bytes_;
      const uint64_t slabs = within == 0 ? out.size() / slab_bytes_ : 0;
      Piece piece = {.first_row = slab / count, .begin = slab % count};
      piece.end = std::min(count, piece.begin + std::max<uint64_t>(slabs, 1));
      if (piece.end - piece.begin == count && slabs != 0) {
        piece.rows = std::clamp<uint64_t>(kStagedRowsBytes / row_bytes_, 1, slabs / count);
      }
      const uint64_t done = std::min<uint64_t>(
          piece.rows * (piece.end - piece.begin) * slab_bytes_ - within, out.size());
      if (slabs != 0) {
        read_piece(piece, out);
      } else {
        for_each_slab(piece, [&](uint64_t from, uint64_t /*to*/) {
          whole_->read(piece.first_row * row_bytes_ + from + within, out.first(done));
        });
      }
      offset += done;
      out = out.subspan(done);
    }
  }

  SourcePtr whole_;
  Indices indices_;
  uint64_t slab_bytes_;
  uint64_t row_bytes_;
};

/// The same elements as a view, if the indices are evenly spaced. Throws if one is out of range.
std::optional<StridedView> view_of_indices(const Shape& shape, size_t axis,
                                           const Indices& indices) {
  int64_t start = 0;
  int64_t step = 0;
  bool is_even = true;
  const uint64_t count = indices.tensor.element_count();
  indices.for_each_block(0, count, [&](uint64_t first, const std::vector<int64_t>& block) {
    if (first == 0) {
      start = block[0];
      step = block.size() > 1 ? block[1] - start : 0;
    }
    for (size_t at = 0; is_even && at < block.size(); ++at) {
      is_even = block[at] == start + static_cast<int64_t>(first + at) * step;
    }
  });
  StridedView view = StridedView::of(shape);
  view.shape[axis] = static_cast<int64_t>(count);
  view.first = start * view.strides[axis];
  view.strides[axis] *= step;
  return is_even ? std::optional(view) : std::nullopt;
}

/// Takes from the stored tensor and transposes the result, which needs no temporary file. Along the
/// stored rows each large read of the result goes through the whole tensor, so that must be small.
std::optional<Tensor> take_below_transpose(const Tensor& tensor, const Tensor& indices, size_t axis,
                                           TensorStore* store) {
  const std::optional<Permutation> transposed = as_permutation(tensor);
  if (!transposed || transposed->view.shape != tensor.shape()) {
    return std::nullopt;
  }
  const std::vector<int64_t>& strides = transposed->view.strides;
  if (strides[axis] * bits_of(tensor.dtype()) / 8 < kLargestGap &&
      tensor.byte_size() > kLargestTensorReadAgain) {
    return std::nullopt;
  }
  Shape stored_shape(strides.size());
  std::vector<int64_t> permutation;
  for (const int64_t stride : strides) {
    const int64_t place = std::ranges::count_if(strides, [&](int64_t it) { return it > stride; });
    stored_shape[place] = tensor.shape()[permutation.size()];
    permutation.push_back(place);
  }
  const Tensor list = reshape_tensor(indices, {static_cast<int64_t>(indices.element_count())});
  const Tensor taken =
      take_tensor(reshape_tensor(transposed->stored, stored_shape), list, permutation[axis], store);
  return transpose_tensor(taken, permutation);  // With a store it would be kept there after all.
}

}  // namespace

Tensor take_tensor(const Tensor& tensor, const Tensor& indices, size_t axis, TensorStore* store) {
  const Shape& sizes = tensor.shape();
  if (axis >= sizes.size() || !has_views(tensor.dtype()) ||
      (indices.dtype() != DType::Int64 && indices.dtype() != DType::Int32)) {
    throw Error(ErrorCode::InvalidInput, "these elements cannot be taken by these indices");
  }
  const auto after = sizes.begin() + static_cast<ptrdiff_t>(axis) + 1;
  Shape shape(sizes.begin(), after - 1);
  shape.insert(shape.end(), indices.shape().begin(), indices.shape().end());
  shape.insert(shape.end(), after, sizes.end());

  Indices list = {indices, sizes[axis]};
  if (const std::optional<StridedView> view = view_of_indices(sizes, axis, list)) {
    return reshape_tensor(view_tensor(tensor, *view, store), shape);
  }
  if (count_elements(shape) == 0) {
    return {tensor.dtype(), shape, memory_source("")};
  }
  if (const std::optional<Tensor> taken = take_below_transpose(tensor, indices, axis, store)) {
    return reshape_tensor(*taken, shape);
  }
  if (store != nullptr) {
    list.tensor = store->keep(indices);  // Each read needs some, which must not be decoded anew.
  }
  const Tensor whole = unpack_elements(store != nullptr ? store->in_order(tensor) : tensor);
  const SourcePtr taken = std::make_shared<TakenSource>(
      dense_byte_size(whole.dtype(), shape), whole.source(), std::move(list),
      dense_byte_size(whole.dtype(), {after, sizes.end()}));
  return pack_elements({whole.dtype(), shape, taken}, tensor.dtype());
}

}  // namespace graftwork
