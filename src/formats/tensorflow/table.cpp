#include "formats/tensorflow/table.h"

#include <utility>

#include <fmt/format.h>
#include <snappy.h>

#include "formats/tensorflow/checksum.h"
#include "formats/wire.h"
#include "internal/base/checked.h"
#include "internal/base/limits.h"

namespace graftwork::tf {
namespace {

constexpr std::string_view kMagic = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";
constexpr uint64_t kFooterBytes = 48;
constexpr uint64_t kChecksumBytes = 4;

enum Codec : uint8_t { kRaw = 0, kSnappy = 1 };

using Visitor = std::function<void(const std::string&, const SourcePtr&)>;

Error damaged(std::string_view cause) {
  return {ErrorCode::InvalidInput, fmt::format("is damaged: {}; copy it again", cause)};
}

class TableReader {
 public:
  explicit TableReader(SourcePtr file) : file_(std::move(file)) {}

  void visit_entries(const Visitor& visit) {
    wire::Reader reader(*file_);
    wire::Range footer = {file_->size() - kFooterBytes, file_->size()};
    reader.take_varint(footer);  // The place of a block of notes, which is always empty.
    reader.take_varint(footer);
    uint64_t end_of_last = 0;
    visit_block(take_block(reader, footer),
                [&](const std::string& /*key*/, const SourcePtr& place) {
                  wire::Reader place_reader(*place);
                  wire::Range rest = {0, place->size()};
                  const wire::Range block = take_block(place_reader, rest);
                  if (block.begin < std::exchange(end_of_last, block.end)) {
                    throw damaged("its blocks overlap");
                  }
                  visit_block(block, visit);
                });
  }

 private:
  /// With the byte after it that names its codec.
  wire::Range take_block(wire::Reader& reader, wire::Range& rest) const {
    const uint64_t offset = reader.take_varint(rest);
    const uint64_t length = checked_add(reader.take_varint(rest), 1);
    if (!range_fits(offset, checked_add(length, kChecksumBytes), file_->size())) {
      throw damaged("a block lies outside it");
    }
    return {offset, offset + length};
  }

  void charge(uint64_t bytes) {
    held_bytes_ = checked_add(held_bytes_, bytes);
    if (held_bytes_ > limits::kSkeletonBytes) {
      throw Error(ErrorCode::LimitExceeded, "its keys and compressed blocks are over 512 MiB");
    }
  }

  SourcePtr decompress(const ByteSource& stored) {
    charge(stored.size());
    const std::string packed = stored.read_string(0, stored.size());
    size_t length = 0;
    if (snappy::GetUncompressedLength(packed.data(), packed.size(), &length)) {
      charge(length);
    }
    std::string plain;
    if (!snappy::IsValidCompressedBuffer(packed.data(), packed.size()) ||
        !snappy::Uncompress(packed.data(), packed.size(), &plain)) {
      throw damaged("a block cannot be decompressed");
    }
    return memory_source(std::move(plain));
  }

  SourcePtr open_block(wire::Range block) {
    wire::Reader reader(*file_);
    wire::Range trailer = {block.end - 1, block.end + kChecksumBytes};
    const uint64_t codec = reader.take_fixed(trailer, 1);
    if (!checksums_agree(Checksum().add(*slice_source(file_, block.begin, block.size())).masked(),
                         reader.take_fixed(trailer, kChecksumBytes))) {
      throw damaged("a block fails its checksum");
    }
    if (codec != kRaw && codec != kSnappy) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("has a block in the unknown codec {}", codec));
    }
    const SourcePtr stored = slice_source(file_, block.begin, block.size() - 1);
    return codec == kSnappy ? decompress(*stored) : stored;
  }

  void visit_block(wire::Range place, const Visitor& visit) {
    const SourcePtr block = open_block(place);
    wire::Reader reader(*block);
    // It ends with a list of 32-bit offsets for searching, and their count.
    wire::Range count = {block->size() - std::min<uint64_t>(block->size(), 4), block->size()};
    const uint64_t list_bytes = 4 * (reader.take_fixed(count, 4) + 1);
    if (list_bytes > block->size()) {
      throw damaged("a block is shorter than it says");
    }
    std::string key;
    for (wire::Range rest = {0, block->size() - list_bytes}; rest.size() != 0;) {
      const uint64_t shared = reader.take_varint(rest);
      const uint64_t added = reader.take_varint(rest);
      const uint64_t length = reader.take_varint(rest);
      if (shared > key.size() || !range_fits(added, length, rest.size())) {
        throw damaged("an entry lies outside its block");
      }
      charge(shared + added);
      key.resize(shared);
      key += reader.copy({rest.begin, rest.begin + added});
      visit(key, slice_source(block, rest.begin + added, length));
      rest.begin += added + length;
    }
  }

  SourcePtr file_;
  uint64_t held_bytes_ = 0;
};

}  // namespace

bool is_table(const ByteSource& file) {
  return file.size() >= kFooterBytes &&
         file.read_string(file.size() - kMagic.size(), kMagic.size()) == kMagic;
}

void for_each_entry(const SourcePtr& file, const Visitor& visit) {
  if (!is_table(*file)) {
    throw Error(ErrorCode::InvalidInput,
                "is cut off or not a TensorFlow checkpoint; download or copy it again");
  }
  TableReader(file).visit_entries(visit);
}

}  // namespace graftwork::tf
