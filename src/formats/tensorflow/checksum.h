#pragma once

#include <cstdint>

#include "graftwork/tensor/source.h"

namespace graftwork::tf {

/// CRC-32C, masked as TensorFlow stores it.
class Checksum {
 public:
  Checksum& add(ConstBytes bytes);
  Checksum& add(const ByteSource& source);
  uint32_t masked() const;

 private:
  uint32_t crc_ = 0;
};

/// Always true in a build for fuzzing, which would not get past a checksum.
bool checksums_agree(uint32_t computed, uint64_t stored);

/// A source that checks all its bytes when any is first read, and throws `failure` if they are not
/// the ones that were written.
SourcePtr checked_source(SourcePtr source, uint32_t masked_checksum, Error failure);

}  // namespace graftwork::tf
