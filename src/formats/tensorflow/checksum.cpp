#include "formats/tensorflow/checksum.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include "internal/base/scratch.h"

namespace graftwork::tf {
namespace {

constexpr uint64_t kChunkBytes = uint64_t{256} << 10;

class CheckedSource final : public ByteSource {
 public:
  CheckedSource(SourcePtr source, uint32_t expected, Error failure)
      : ByteSource(source->size()),
        source_(std::move(source)),
        expected_(expected),
        failure_(std::move(failure)) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    source_->read(offset, out);
    const std::scoped_lock lock(mutex_);
    if (!is_sound_) {
      Checksum checksum;
      is_sound_ = checksums_agree(
          (out.size() == size() ? checksum.add(out) : checksum.add(*source_)).masked(), expected_);
    }
    if (!is_sound_) {
      throw Error(failure_);
    }
  }

  SourcePtr source_;
  uint32_t expected_;
  Error failure_;
  mutable std::mutex mutex_;
  mutable bool is_sound_ = false;
};

}  // namespace

Checksum& Checksum::add(ConstBytes bytes) {
  crc_ = crc32c::Extend(crc_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  return *this;
}

Checksum& Checksum::add(const ByteSource& source) {
  for (uint64_t offset = 0; offset < source.size(); offset += kChunkBytes) {
    const Scratch chunk(std::min(kChunkBytes, source.size() - offset));
    source.read(offset, chunk.bytes());
    add(chunk.bytes());
  }
  return *this;
}

uint32_t Checksum::masked() const { return std::rotr(crc_, 15) + 0xA282EAD8; }

bool checksums_agree([[maybe_unused]] uint32_t computed, [[maybe_unused]] uint64_t stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true;
#else
  return computed == stored;
#endif
}

SourcePtr checked_source(SourcePtr source, uint32_t masked_checksum, Error failure) {
  return std::make_shared<CheckedSource>(std::move(source), masked_checksum, std::move(failure));
}

}  // namespace graftwork::tf
