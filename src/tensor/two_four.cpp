#include "internal/tensor/two_four.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <numeric>

#include "internal/base/checked.h"
#include "internal/base/parallel.h"
#include "internal/base/scratch.h"
#include "internal/kernels/packing.h"
#include "tensor/derived_source.h"
#include "tensor/piece.h"
#include "tensor/tiles.h"

namespace graftwork {
namespace {

/// `offset` counts bytes of the unpacked tensor, and may fall inside an element.
void read_pruned(const TileReader& reader, uint64_t offset, Bytes out) {
  const uint64_t width = reader.format().bytes;
  const uint64_t end = offset + out.size();
  reader.for_each_tile(offset / width, divide_up(end, width), [&](const Tile& tile) {
    const Scratch dense(tile.element_count() * width);
    reader.read(tile, dense.bytes());
    const uint64_t run_bytes = tile.run_length * width;
    const uint64_t start = tile.first * width;
    const auto prune_into = [&](Bytes pruned) {
      kernels::prune_two_four(reader.format(), tile.stride, dense.bytes(), pruned);
    };
    if (tile.run_count == 1) {
      fill_overlap(start, run_bytes, out, offset, prune_into);
      return;
    }
    const Scratch pruned(dense.bytes().size());
    prune_into(pruned.bytes());
    for (uint64_t run = 0; run < tile.run_count; ++run) {
      copy_overlap(pruned.bytes().subspan(run * run_bytes, run_bytes),
                   start + run * reader.stride() * width, out, offset);
    }
  });
}

/// Rows that hold whole groups; 0 unless the tensor is scattered.
uint64_t pruned_row_bytes(const Tensor& dense, uint64_t stride) {
  const uint64_t row_bytes = DerivedSource::scattered_row_bytes_of(*dense.source());
  return row_bytes == 0 || bits_of(dense.dtype()) < 8
             ? 0
             : std::lcm(row_bytes, 4 * stride * bits_of(dense.dtype()) / 8);
}

class PrunedSource final : public DerivedSource {
 public:
  PrunedSource(const Tensor& dense, uint64_t stride)
      : DerivedSource(dense.byte_size(), lazy_depth(dense) + 1, pruned_row_bytes(dense, stride)),
        reader_(dense, stride) {}

  bool is_readable() const override { return reader_.tensor().is_readable(); }

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    const unsigned bits = bits_of(reader_.tensor().dtype());
    if (scattered_row_bytes_of(*this) != 0) {
      read_scattered(offset, out);
    } else if (bits >= 8) {
      read_pruned(reader_, offset, out);
    } else {
      const Scratch unpacked(out.size() * (8 / bits));
      read_pruned(reader_, offset * (8 / bits), unpacked.bytes());
      kernels::pack_elements(bits, unpacked.bytes(), out);
    }
  }

  /// The whole groups in the range come in one large read, and are pruned where they lie.
  void read_scattered(uint64_t offset, Bytes out) const {
    const uint64_t width = reader_.format().bytes;
    const uint64_t block = 4 * reader_.stride() * width;
    const uint64_t before = std::min<uint64_t>(round_up(offset, block) - offset, out.size());
    const Bytes inner = out.subspan(before, (out.size() - before) / block * block);
    const Bytes rest = out.subspan(before + inner.size());
    if (!inner.empty()) {
      reader_.tensor().source()->read(offset + before, inner);
      const Tensor dense(reader_.tensor().dtype(), {static_cast<int64_t>(inner.size() / width)},
                         borrowed_source(inner, nullptr));
      read_pruned(TileReader(dense, reader_.stride()), 0, inner);
    }
    if (before != 0) {
      read_pruned(reader_, offset, out.first(before));
    }
    if (!rest.empty()) {
      read_pruned(reader_, offset + before + inner.size(), rest);
    }
  }

  TileReader reader_;
};

/// The running result for one tensor, which several threads add to.
struct Tally {
  std::atomic<uint64_t> zeros = 0;
  std::atomic<bool> dense = false;
};

void scan_tile(const TileReader& reader, const Tile& tile, ScanDepth depth, Tally& tally) {
  const Scratch buffer(tile.element_count() * reader.format().bytes);
  reader.read(tile, buffer.bytes());
  if (depth == ScanDepth::CountZeros) {
    tally.zeros += kernels::count_zeros(reader.format(), buffer.bytes());
  }
  if (!tally.dense && !kernels::is_two_four(reader.format(), tile.stride, buffer.bytes())) {
    tally.dense = true;
  }
}

void scan_piece(const Piece& piece, uint64_t stride, ScanDepth depth, Tally& tally) {
  const TileReader reader(piece.tensor(), stride);
  for (uint64_t index = 0; index < reader.tile_count(); ++index) {
    scan_tile(reader, reader.tile_at(index), depth, tally);
  }
}

}  // namespace

std::optional<kernels::ElementFormat> element_format_of(DType dtype) {
  using kernels::Encoding;
  const size_t bytes = divide_up(bits_of(dtype), 8);
  if (dtype == DType::Float8E4M3FNUZ || dtype == DType::Float8E5M2FNUZ) {
    return kernels::ElementFormat{bytes, Encoding::FloatOneZero};
  }
  if (kind_of(dtype) == DTypeKind::Float && dtype != DType::Float8E8M0 && bits_of(dtype) != 6) {
    return kernels::ElementFormat{bytes, Encoding::Float};
  }
  if (is_integer(dtype) || dtype == DType::Bool) {
    return kernels::ElementFormat{bytes, Encoding::TwosComplement};
  }
  return std::nullopt;
}

bool has_sparse_hardware(DType dtype) {
  switch (dtype) {
    case DType::Float32:
    case DType::Float16:
    case DType::BFloat16:
    case DType::Float8E4M3FN:
    case DType::Float8E4M3FNUZ:
    case DType::Float8E5M2:
    case DType::Float8E5M2FNUZ:
    case DType::Int8:
    case DType::Int4:
      return true;
    default:
      return false;
  }
}

Tensor prune_two_four(const Tensor& tensor, uint64_t stride) {
  if (stride == 0) {
    throw Error(ErrorCode::InvalidArgument, "the stride of 2:4 groups must be at least 1");
  }
  return tensor.with_source(std::make_shared<PrunedSource>(tensor, stride));
}

std::vector<ScanResult> scan_tensors(std::span<const ScanRequest> requests, ScanDepth depth,
                                     const Execution& execution) {
  std::vector<TileReader> readers;
  std::vector<Tally> tallies(requests.size());
  std::vector<uint64_t> piece_lengths;  // 0 for a tensor that is scanned tile by tile.
  std::vector<uint64_t> part_counts;
  uint64_t byte_total = 0;
  for (const ScanRequest& request : requests) {
    Tally& tally = tallies[readers.size()];
    const TileReader& reader = readers.emplace_back(request.tensor, request.stride);
    tally.dense = request.stride == 0;
    if (depth == ScanDepth::PatternOnly && !tally.dense) {
      scan_tile(reader, reader.first_groups(), depth, tally);
    }
    const bool is_settled = depth == ScanDepth::PatternOnly && tally.dense;
    const uint64_t length = piece_lengths.emplace_back(
        Piece::length_for(request.tensor, std::max<uint64_t>(4 * request.stride, 1), execution));
    const uint64_t parts =
        length == 0 ? reader.tile_count() : divide_up(request.tensor.element_count(), length);
    part_counts.push_back(is_settled ? 0 : parts);
    byte_total += is_settled ? 0 : request.tensor.element_count() * reader.format().bytes;
  }

  ProgressMeter meter(execution, "scanning", byte_total);
  parallel_for_each_part(part_counts, execution, [&](size_t index, uint64_t number) {
    const TileReader& reader = readers[index];
    if (piece_lengths[index] != 0) {
      const Piece piece(reader.tensor(), piece_lengths[index], number);
      scan_piece(piece, reader.stride(), depth, tallies[index]);
      meter.advance(piece.tensor().byte_size());
      return;
    }
    const Tile tile = reader.tile_at(number);
    if (depth == ScanDepth::CountZeros || !tallies[index].dense) {
      scan_tile(reader, tile, depth, tallies[index]);
    }
    meter.advance(tile.element_count() * reader.format().bytes);
  });

  std::vector<ScanResult> results;
  results.reserve(tallies.size());
  for (const Tally& tally : tallies) {
    results.push_back({.zeros = tally.zeros, .is_two_four = !tally.dense});
  }
  return results;
}

bool is_all_zeros(const Tensor& tensor) {
  const ScanRequest request = {.tensor = tensor};
  return element_format_of(tensor.dtype()) &&
         scan_tensors({&request, 1}, ScanDepth::CountZeros, {.threads = 1}).front().zeros ==
             tensor.element_count();
}

}  // namespace graftwork
