#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "worker/hdf5/handle.h"

namespace graftwork::worker {

/// Numbers that are stored in the file itself. Any other dataset is refused.
class Dataset {
 public:
  Dataset(hid_t file, const std::string& path);

  std::vector<int64_t> shape() const { return {sizes_.begin(), sizes_.end()}; }
  int64_t stored_bytes() const;

  /// Where it lies as little-endian float32, or -1 if it has to be decoded.
  int64_t plain_offset() const { return plain_offset_; }

  /// Whole elements as float32. The offset is in bytes.
  void decode(uint64_t offset, std::span<char> out) const;

 private:
  uint64_t decode_box(uint64_t first, std::span<char> out) const;

  Handle dataset_;
  std::vector<hsize_t> sizes_;
  int64_t plain_offset_ = -1;
};

}  // namespace graftwork::worker
