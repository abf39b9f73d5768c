#pragma once

#include <cstdint>
#include <vector>

#include "graftwork/base/bytes.h"

namespace graftwork {

/// `from` and `to` are windows on one run of bytes, at the given offsets. Copies what they share.
void copy_overlap(ConstBytes from, uint64_t from_offset, Bytes to, uint64_t to_offset);

/// A working buffer with unspecified contents, borrowed from the calling thread's pool. Fresh pages
/// cost several times a copy, so streaming code takes its buffers from here.
class Scratch {
 public:
  explicit Scratch(size_t size);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Aligned to a cache line.
  Bytes bytes() const { return bytes_; }

 private:
  std::vector<std::byte> storage_;
  Bytes bytes_;
};

/// Has `fill(bytes)` make the `size` bytes from `start` of some run, and keeps those that lie in
/// `to`, a window on that run at `to_offset`. They are made in place if they all do.
template <typename Fill>
void fill_overlap(uint64_t start, size_t size, Bytes to, uint64_t to_offset, const Fill& fill) {
  if (start >= to_offset && start + size <= to_offset + to.size()) {
    fill(to.subspan(start - to_offset, size));
    return;
  }
  const Scratch whole(size);
  fill(whole.bytes());
  copy_overlap(whole.bytes(), start, to, to_offset);
}

}  // namespace graftwork
