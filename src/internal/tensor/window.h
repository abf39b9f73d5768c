#pragma once

#include <optional>

#include "graftwork/tensor/source.h"
#include "internal/base/scratch.h"

namespace graftwork {

/// A range of a source, for a kernel to read: where it lies if it is in memory, and otherwise in
/// one of the calling thread's buffers. The source must outlive it.
class Window {
 public:
  Window(const ByteSource& source, uint64_t offset, size_t size);

  ConstBytes bytes() const { return bytes_; }

 private:
  std::optional<Scratch> copy_;
  ConstBytes bytes_;
};

}  // namespace graftwork
