#include "tensor/tiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/kernels/packing.h"
#include "internal/tensor/two_four.h"

namespace graftwork {
namespace {

constexpr uint64_t kTileBytes = uint64_t{128} << 10;
constexpr uint64_t kProbeColumns = 256;

kernels::ElementFormat required_format(DType dtype) {
  const std::optional<kernels::ElementFormat> format = element_format_of(dtype);
  if (!format) {
    throw Error(ErrorCode::Unsupported, name_of(dtype) + " tensors have no sparsity");
  }
  return *format;
}

}  // namespace

TileReader::TileReader(Tensor tensor, uint64_t stride)
    : tensor_(std::move(tensor)),
      stride_(stride),
      format_(required_format(tensor_.dtype())),
      capacity_(kTileBytes / format_.bytes) {
  if (stride_ != 0 && tensor_.element_count() % checked_multiply(4, stride_) != 0) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("shape {} does not divide into groups of four with stride {}",
                            format_shape(tensor_.shape()), stride_));
  }
}

Tile TileReader::columns_of(uint64_t block, uint64_t column, uint64_t width) const {
  width = std::min(width, stride_ - column);
  return {.first = block + column, .run_length = width, .run_count = 4, .stride = width};
}

void TileReader::for_each_tile(uint64_t begin, uint64_t end,
                               const std::function<void(const Tile&)>& visit) const {
  const uint64_t first_block = begin / block_length() * block_length();
  if (blocks_fit_in_a_tile()) {
    const uint64_t last = round_up(end, block_length());
    for (uint64_t first = first_block; first < last; first += whole_blocks_length()) {
      const uint64_t length = std::min(whole_blocks_length(), last - first);
      visit({.first = first, .run_length = length, .stride = stride_});
    }
    return;
  }
  for (uint64_t block = first_block; block < end; block += block_length()) {
    // A range shorter than a row needs only its own columns, which may wrap round to the next row.
    const uint64_t start = std::max(begin, block);
    uint64_t left = std::min(std::min(end, block + block_length()) - start, stride_);
    uint64_t column = left == stride_ ? 0 : (start - block) % stride_;
    while (left != 0) {
      const Tile tile = columns_of(block, column, std::min(left, capacity_ / 4));
      visit(tile);
      left -= tile.run_length;
      column = (column + tile.run_length) % stride_;
    }
  }
}

Tile TileReader::first_groups() const {
  if (stride_ > kProbeColumns) {
    return columns_of(0, 0, kProbeColumns);
  }
  const uint64_t length = round_up(4 * kProbeColumns, block_length());
  return {.run_length = std::min(length, tensor_.element_count()), .stride = stride_};
}

uint64_t TileReader::tile_count() const {
  if (blocks_fit_in_a_tile()) {
    return divide_up(tensor_.element_count(), whole_blocks_length());
  }
  return tensor_.element_count() / block_length() * divide_up(stride_, capacity_ / 4);
}

Tile TileReader::tile_at(uint64_t index) const {
  if (blocks_fit_in_a_tile()) {
    const uint64_t first = index * whole_blocks_length();
    const uint64_t length = std::min(whole_blocks_length(), tensor_.element_count() - first);
    return {.first = first, .run_length = length, .stride = stride_};
  }
  const uint64_t width = capacity_ / 4;
  const uint64_t per_block = divide_up(stride_, width);
  return columns_of(index / per_block * block_length(), index % per_block * width, width);
}

void TileReader::read(const Tile& tile, Bytes out) const {
  const size_t run_bytes = tile.run_length * format_.bytes;
  for (uint64_t run = 0; run < tile.run_count; ++run) {
    read_run(tile.first + run * stride_, out.subspan(run * run_bytes, run_bytes));
  }
}

void TileReader::read_run(uint64_t first, Bytes out) const {
  const unsigned bits = bits_of(tensor_.dtype());
  if (bits >= 8) {
    tensor_.source()->read(first * format_.bytes, out);
    return;
  }
  // The run may start and end in the middle of a byte.
  const uint64_t per_byte = 8 / bits;
  const uint64_t skipped = first % per_byte;
  const Scratch packed(divide_up(skipped + out.size(), per_byte));
  tensor_.source()->read(first / per_byte, packed.bytes());
  const Scratch unpacked(packed.bytes().size() * per_byte);
  kernels::unpack_elements(bits, packed.bytes(), unpacked.bytes());
  std::memcpy(out.data(), unpacked.bytes().subspan(skipped).data(), out.size());
}

}  // namespace graftwork
