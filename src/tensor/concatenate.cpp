#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/tensor/assemble.h"
#include "tensor/derived_source.h"

namespace graftwork {
namespace {

// With more parts side by side than this, a small read is mostly system calls.
constexpr size_t kFewParts = 16;

// A tensor that grows by one join after another stays a shallow tree with nodes of these sizes.
constexpr size_t kMostInheritedParts = 32;
constexpr size_t kGroupedParts = 8;

constexpr uint64_t kCachedBlockBytes = uint64_t{256} << 10;
constexpr uint64_t kScatteredBlockBytes = uint64_t{8} << 20;

using Sources = std::vector<SourcePtr>;

int greatest_depth(std::span<const SourcePtr> parts) {
  int depth = 0;
  for (const SourcePtr& part : parts) {
    depth = std::max(depth, DerivedSource::depth_of(*part));
  }
  return depth;
}

/// Each row of the whole is one row of each part. No part is empty.
class ConcatenatedSource final : public DerivedSource {
 public:
  static SourcePtr of(Sources parts, uint64_t rows) {
    std::vector<uint64_t> starts = {0};
    uint64_t scattered_row = 0;
    for (const SourcePtr& part : parts) {
      starts.push_back(starts.back() + part->size() / rows);
      scattered_row = std::max(scattered_row, scattered_row_bytes_of(*part));
    }
    if (rows > 1 && (scattered_row != 0 || parts.size() > kFewParts)) {
      scattered_row = starts.back();
    }
    return std::make_shared<ConcatenatedSource>(std::move(parts), std::move(starts), rows,
                                                scattered_row);
  }

  ConcatenatedSource(Sources parts, std::vector<uint64_t> starts, uint64_t rows,
                     uint64_t scattered_row)
      : DerivedSource(rows * starts.back(), greatest_depth(parts) + 1, scattered_row),
        parts_(std::move(parts)),
        starts_(std::move(starts)),
        block_bytes_(scattered_row != 0 ? kScatteredBlockBytes : kCachedBlockBytes) {}

  const Sources& parts() const { return parts_; }
  uint64_t rows() const { return size() / starts_.back(); }

 private:
  uint64_t run_bytes(size_t part) const { return starts_[part + 1] - starts_[part]; }

  void read_rows(size_t part, uint64_t first_row, uint64_t rows, Bytes out) const {
    const uint64_t run = run_bytes(part);
    const uint64_t pitch = starts_.back();
    const uint64_t rows_in_block = std::max<uint64_t>(block_bytes_ / run, 1);
    for (uint64_t row = 0; row < rows; row += rows_in_block) {
      const uint64_t count = std::min(rows_in_block, rows - row);
      const Scratch block(count * run);
      parts_[part]->read((first_row + row) * run, block.bytes());
      const std::byte* const from = block.bytes().data();
      std::byte* const to = &out[row * pitch + starts_[part]];
      with_constant_width(run, [=](auto width) {
        for (uint64_t index = 0; index < count; ++index) {
          std::memcpy(to + index * pitch, from + index * width, width);
        }
      });
    }
  }

  /// Returns how many bytes it read, which lie in one part.
  uint64_t read_run(uint64_t row, uint64_t column, Bytes out) const {
    const size_t part = std::ranges::upper_bound(starts_, column) - starts_.begin() - 1;
    const uint64_t length = std::min<uint64_t>(out.size(), starts_[part + 1] - column);
    parts_[part]->read(row * run_bytes(part) + column - starts_[part], out.first(length));
    return length;
  }

  void read_range(uint64_t offset, Bytes out) const override {
    const uint64_t pitch = starts_.back();
    while (!out.empty()) {
      const uint64_t rows = offset % pitch == 0 ? out.size() / pitch : 0;
      for (size_t part = 0; rows > 1 && part < parts_.size(); ++part) {
        read_rows(part, offset / pitch, rows, out);
      }
      const uint64_t done = rows > 1 ? rows * pitch : read_run(offset / pitch, offset % pitch, out);
      offset += done;
      out = out.subspan(done);
    }
  }

  Sources parts_;
  std::vector<uint64_t> starts_;  ///< In a row, with the row's end last.
  uint64_t block_bytes_;
};

/// The parts, with those that are themselves such joins taken apart.
Sources flattened(const Sources& parts, uint64_t rows) {
  Sources flat;
  for (const SourcePtr& part : parts) {
    const auto* const join = dynamic_cast<const ConcatenatedSource*>(part.get());
    if (join != nullptr && join->rows() == rows && join->parts().size() <= kMostInheritedParts) {
      flat.insert(flat.end(), join->parts().begin(), join->parts().end());
    } else {
      flat.push_back(part);
    }
  }
  while (flat.size() > kMostInheritedParts) {
    const auto group = [&](size_t first) { return std::span(flat).subspan(first, kGroupedParts); };
    size_t shallowest = 0;
    for (size_t first = 1; first + kGroupedParts <= flat.size(); ++first) {
      if (greatest_depth(group(first)) < greatest_depth(group(shallowest))) {
        shallowest = first;
      }
    }
    const auto begin = flat.begin() + static_cast<ptrdiff_t>(shallowest);
    *begin = ConcatenatedSource::of({begin, begin + kGroupedParts}, rows);
    flat.erase(begin + 1, begin + kGroupedParts);
  }
  return flat;
}

Shape concatenated_shape(const std::vector<Tensor>& tensors, size_t axis) {
  Shape shape = tensors.at(0).shape();
  uint64_t length = 0;
  for (const Tensor& tensor : tensors) {
    if (axis < std::min(shape.size(), tensor.shape().size())) {
      shape[axis] = tensor.shape()[axis];
    }
    if (axis >= shape.size() || tensor.shape() != shape || tensor.dtype() != tensors[0].dtype()) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("{} {} and {} {} cannot be joined on axis {}",
                              name_of(tensors[0].dtype()), format_shape(tensors[0].shape()),
                              name_of(tensor.dtype()), format_shape(tensor.shape()), axis));
    }
    length = checked_add(length, shape[axis]);
  }
  shape[axis] = static_cast<int64_t>(length);
  return shape;
}

}  // namespace

Tensor concatenate_tensors(const std::vector<Tensor>& tensors, size_t axis) {
  const Shape shape = concatenated_shape(tensors, axis);
  const DType dtype = tensors.front().dtype();
  if (tensors.size() == 1) {
    return tensors.front();
  }
  if (!has_views(dtype)) {
    throw Error(ErrorCode::Unsupported, name_of(dtype) + " tensors cannot be joined");
  }
  if (dense_byte_size(dtype, shape) == 0) {
    return {dtype, shape, memory_source("")};
  }
  Sources parts;
  for (const Tensor& tensor : tensors) {
    if (tensor.element_count() != 0) {
      parts.push_back(unpack_elements(tensor).source());
    }
  }
  const uint64_t rows = count_elements({shape.begin(), shape.begin() + static_cast<int>(axis)});
  if (parts.size() <= kGroupedParts) {
    parts = flattened(parts, rows);
  }
  const DType unpacked = unpack_elements(tensors.front()).dtype();
  return pack_elements({unpacked, shape, ConcatenatedSource::of(std::move(parts), rows)}, dtype);
}

}  // namespace graftwork
