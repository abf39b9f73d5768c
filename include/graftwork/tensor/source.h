#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/base/bytes.h"
#include "graftwork/base/error.h"
#include "graftwork/base/execution.h"

namespace graftwork {

/// Bytes that come from all over another source, as a transposed matrix's do. They cost far less
/// in a few large reads of whole rows than in many small ones.
struct ScatteredRange {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t row_bytes = 1;

  /// The size of equal reads that cover the range, each at most `limit`, in rows if they fit.
  uint64_t read_size(uint64_t limit) const;
};

/// An immutable run of bytes that is read or computed on demand, in any ranges, from any thread.
/// A read needs memory bounded by the size of its range, never by the size of the source.
class ByteSource {
 public:
  explicit ByteSource(uint64_t size) : size_(size) {}
  virtual ~ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;

  uint64_t size() const { return size_; }

  /// Fills `out` with the bytes from `offset` on. Throws if they are not all inside the source.
  void read(uint64_t offset, Bytes out) const;

  /// A copy of a range that the caller knows to be small.
  std::string read_string(uint64_t offset, size_t length) const;

  /// False when the bytes exist elsewhere but cannot be had, so that every read throws.
  virtual bool is_readable() const { return true; }

  /// All the bytes if they lie in memory as they are, and otherwise none.
  virtual ConstBytes resident_bytes() const { return {}; }

  /// In order.
  virtual std::vector<ScatteredRange> scattered_ranges() const { return {}; }

 private:
  /// The range is not empty and has been checked.
  virtual void read_range(uint64_t offset, Bytes out) const = 0;

  uint64_t size_;
};

using SourcePtr = std::shared_ptr<const ByteSource>;

SourcePtr memory_source(std::string bytes);

/// Bytes that `owner` keeps alive, and that must not change while they are in use.
SourcePtr borrowed_source(ConstBytes bytes, std::shared_ptr<const void> owner);

/// A range of another source. Throws if it does not lie inside it.
SourcePtr slice_source(SourcePtr whole, uint64_t offset, uint64_t length);

/// Fills each buffer with the source in the same place, which must be of its size, on all threads.
void copy_to_memory(std::span<const SourcePtr> sources, std::span<const Bytes> buffers,
                    const Execution& execution);

}  // namespace graftwork
