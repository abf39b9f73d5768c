#pragma once

#include <cstdint>
#include <functional>

#include "graftwork/base/bytes.h"
#include "graftwork/tensor/tensor.h"
#include "internal/kernels/two_four.h"

namespace graftwork {

/// A cache-sized part of a tensor that holds whole groups, laid out as the kernels want them:
/// either consecutive blocks, or some columns of the four rows of one very wide block.
struct Tile {
  uint64_t first = 0;       ///< The index of its first element in the tensor.
  uint64_t run_length = 0;  ///< Consecutive elements in each run.
  uint64_t run_count = 1;   ///< 1, or 4 runs that lie the tensor's stride apart.
  uint64_t stride = 0;      ///< Of the groups once the runs are put end to end.

  uint64_t element_count() const { return run_length * run_count; }
};

/// Reads a tensor in tiles, with elements under 8 bits unpacked to a byte each.
class TileReader {
 public:
  /// A `stride` of 0 means that there are no groups to keep together.
  TileReader(Tensor tensor, uint64_t stride);

  const Tensor& tensor() const { return tensor_; }
  uint64_t stride() const { return stride_; }
  kernels::ElementFormat format() const { return format_; }

  /// Visits the tiles that cover the groups with an element in [begin, end).
  void for_each_tile(uint64_t begin, uint64_t end,
                     const std::function<void(const Tile&)>& visit) const;

  /// A tile of a few groups at the start of the tensor.
  Tile first_groups() const;

  /// The tensor cut into tiles that do not overlap.
  uint64_t tile_count() const;
  Tile tile_at(uint64_t index) const;

  /// `out` takes `tile.element_count()` unpacked elements.
  void read(const Tile& tile, Bytes out) const;

 private:
  uint64_t block_length() const { return stride_ == 0 ? 1 : 4 * stride_; }
  bool blocks_fit_in_a_tile() const { return block_length() <= capacity_; }
  uint64_t whole_blocks_length() const { return capacity_ / block_length() * block_length(); }
  Tile columns_of(uint64_t block, uint64_t column, uint64_t width) const;
  void read_run(uint64_t first, Bytes out) const;

  Tensor tensor_;
  uint64_t stride_;
  kernels::ElementFormat format_;
  uint64_t capacity_;
};

}  // namespace graftwork
