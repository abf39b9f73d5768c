#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "graftwork/base/bytes.h"

namespace graftwork::quant {

using PartPtr = std::shared_ptr<const Bytes>;

/// Keeps the latest buffers alive, and uses the memory of older ones again: fresh pages are slow,
/// and large freed blocks leave the heap in pieces. For any thread.
class PartCache {
 public:
  /// It keeps at least two, whatever their size.
  explicit PartCache(uint64_t capacity) : capacity_(capacity) {}

  /// Aligned to a cache line, with any contents.
  PartPtr allocate(size_t size);

  void keep(PartPtr part);

 private:
  struct Block {
    std::vector<std::byte> storage;
    Bytes bytes;
  };

  struct Spares {
    std::mutex mutex;
    std::vector<std::vector<std::byte>> storage;
  };

  uint64_t capacity_;
  std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
  std::mutex mutex_;
  std::deque<PartPtr> parts_;
  uint64_t size_ = 0;
};

}  // namespace graftwork::quant
