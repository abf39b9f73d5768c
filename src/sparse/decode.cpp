#include "sparse/decode.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "internal/base/checked.h"
#include "internal/base/limits.h"
#include "internal/kernels/bitmask.h"
#include "internal/tensor/window.h"
#include "sparse/encode.h"
#include "sparse/row_padding.h"

namespace graftwork::sparse {
namespace {

constexpr uint64_t kTileMaskBytes = kTileElements / 8;
constexpr uint64_t kCountingBytes = 16 * kTileMaskBytes;

Error wrong_count(uint64_t bits, uint64_t values, const ModuleLocation& location) {
  return {ErrorCode::InvalidInput,
          fmt::format("its mask has {} bits set, but {} values are stored", bits, values),
          location.file, describe("module", location.name)};
}

class ExpandedSource final : public ByteSource {
 public:
  ExpandedSource(uint64_t size, Tensor values, SourcePtr flat_mask, ModuleLocation location)
      : ByteSource(size),
        values_(std::move(values)),
        mask_(std::move(flat_mask)),
        location_(std::move(location)) {}

 private:
  /// For each tile, how many values come before it. Made at the first read, from the mask alone:
  /// stored row offsets are not to be trusted.
  const std::vector<uint64_t>& tile_starts() const {
    const std::scoped_lock lock(mutex_);
    if (!tile_starts_.empty()) {
      return tile_starts_;
    }
    std::vector<uint64_t> starts = {0};
    for (uint64_t offset = 0; offset < mask_->size(); offset += kCountingBytes) {
      const Window mask(*mask_, offset, std::min(kCountingBytes, mask_->size() - offset));
      for (ConstBytes rest = mask.bytes(); !rest.empty();) {
        const size_t length = std::min<uint64_t>(kTileMaskBytes, rest.size());
        starts.push_back(starts.back() + kernels::count_bits(rest.first(length)));
        rest = rest.subspan(length);
      }
    }
    if (starts.back() != values_.element_count()) {
      throw wrong_count(starts.back(), values_.element_count(), location_);
    }
    tile_starts_ = std::move(starts);
    return tile_starts_;
  }

  void read_range(uint64_t offset, Bytes out) const override {
    const std::vector<uint64_t>& starts = tile_starts();
    const uint64_t width = bits_of(values_.dtype()) / 8;
    const uint64_t group_bytes = 8 * width;  // The elements of one mask byte.
    const uint64_t last = divide_up(offset + out.size(), group_bytes);
    for (uint64_t first = offset / group_bytes; first < last;) {
      const uint64_t tile = first / kTileMaskBytes;
      const uint64_t tile_first = tile * kTileMaskBytes;
      const uint64_t end = std::min(last, tile_first + kTileMaskBytes);
      const Window tile_mask(*mask_, tile_first, end - tile_first);
      const ConstBytes mask = tile_mask.bytes().subspan(first - tile_first);

      const uint64_t skipped = kernels::count_bits(tile_mask.bytes().first(first - tile_first));
      const Window values(*values_.source(), (starts[tile] + skipped) * width,
                          kernels::count_bits(mask) * width);
      const uint64_t begin = first * group_bytes;
      fill_overlap(begin, std::min(end * group_bytes, size()) - begin, out, offset,
                   [&](Bytes dense) { kernels::expand(width, values.bytes(), mask, dense); });
      first = end;
    }
  }

  Tensor values_;
  SourcePtr mask_;
  ModuleLocation location_;
  mutable std::mutex mutex_;
  mutable std::vector<uint64_t> tile_starts_;
};

}  // namespace

Tensor decode_bitmask(const Tensor& values, const Tensor& mask, const Tensor& shape,
                      const ModuleLocation& location) {
  if (shape.dtype() != DType::Int64 || shape.element_count() == 0 ||
      shape.element_count() > limits::kRank) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("its shape is not a list of 1 to {} int64 numbers", limits::kRank));
  }
  const Shape dense_shape = shape.leading_integers(limits::kRank);
  const uint64_t size = dense_byte_size(values.dtype(), dense_shape);
  if (mask.dtype() != DType::UInt8 || mask.shape() != mask_shape_for(dense_shape)) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("its mask is {} {}, but shape {} needs uint8 {}", name_of(mask.dtype()),
                            format_shape(mask.shape()), format_shape(dense_shape),
                            format_shape(mask_shape_for(dense_shape))));
  }
  if (bits_of(values.dtype()) < 8 || bits_of(values.dtype()) > 64) {
    throw Error(ErrorCode::Unsupported, fmt::format("its values are {}, which no mask can select",
                                                    name_of(values.dtype())));
  }
  if (size == 0 && values.element_count() != 0) {
    throw wrong_count(0, values.element_count(), location);
  }
  SourcePtr flat = unpad_rows(mask.source(), row_count(dense_shape), dense_shape.back());
  return {values.dtype(), dense_shape,
          std::make_shared<ExpandedSource>(size, values, std::move(flat), location)};
}

}  // namespace graftwork::sparse
