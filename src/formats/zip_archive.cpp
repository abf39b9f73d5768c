#include "formats/zip_archive.h"

#include <zip.h>

#include <algorithm>

#include "internal/base/limits.h"
#include "internal/base/scratch.h"
#include "internal/base/text.h"
#include "internal/tensor/spill.h"

namespace graftwork {

/// Serves libzip's reads.
struct ZipReader {  // NOLINT(misc-use-internal-linkage): ZipArchive::State holds one.
  SourcePtr bytes;
  uint64_t position = 0;
  zip_error_t error{};

  zip_int64_t read(Bytes out) {
    out = out.first(std::min<uint64_t>(out.size(), bytes->size() - position));
    try {
      bytes->read(position, out);
    } catch (const std::exception&) {
      zip_error_set(&error, ZIP_ER_READ, 0);
      return -1;
    }
    position += out.size();
    return std::ssize(out);
  }

  zip_int64_t seek(void* request, zip_uint64_t length) {
    const zip_int64_t target =
        zip_source_seek_compute_offset(position, bytes->size(), request, length, &error);
    position = target < 0 ? position : target;
    return target < 0 ? -1 : 0;
  }
};

namespace {

constexpr uint64_t kChecksumChunkBytes = uint64_t{256} << 10;

Error unsound(const std::string& kind, const std::string& cause) {
  return {ErrorCode::InvalidInput, "is not a sound " + kind + ": " + cause};
}

zip_int64_t serve(void* context, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  ZipReader& reader = *static_cast<ZipReader*>(context);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
      return reader.read({static_cast<std::byte*>(data), length});
    case ZIP_SOURCE_SEEK:
      return reader.seek(data, length);
    case ZIP_SOURCE_TELL:
      return static_cast<zip_int64_t>(reader.position);
    case ZIP_SOURCE_ERROR:
      return zip_error_to_data(&reader.error, data, length);
    case ZIP_SOURCE_STAT:
      static_cast<zip_stat_t*>(data)->size = reader.bytes->size();
      static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
      return sizeof(zip_stat_t);
    default:
      return 0;
  }
}

/// A member's bytes, which must be read once and in order.
class MemberStream final : public ByteSource {
 public:
  MemberStream(zip_t* archive, std::string kind, const zip_stat_t& entry)
      : ByteSource(entry.size),
        kind_(std::move(kind)),
        name_(entry.name),
        file_(zip_fopen_index(archive, entry.index, 0), zip_fclose) {
    if (!file_) {
      throw unsound(kind_, zip_strerror(archive));
    }
  }

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    const bool is_last = offset + out.size() == size();
    std::byte extra{};
    // libzip tests the checksum when a read meets the end.
    if (zip_fread(file_.get(), out.data(), out.size()) != std::ssize(out) ||
        (is_last && zip_fread(file_.get(), &extra, 1) != 0)) {
      throw unsound(kind_, name_ + " is damaged, as its checksum shows; get the file again");
    }
  }

  std::string kind_;
  std::string name_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
};

}  // namespace

struct ZipArchive::State {
  ZipReader reader;
  std::string kind;
  TensorStore store;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive{nullptr, zip_discard};

  zip_stat_t find(const std::string& name) const {
    zip_stat_t entry;
    if (zip_stat(archive.get(), name.c_str(), 0, &entry) != 0) {
      throw unsound(kind, "it has no " + name);
    }
    if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE) {
      throw unsound(kind, name + " is neither stored nor deflated");
    }
    return entry;
  }
};

ZipArchive::ZipArchive(SourcePtr bytes, std::string kind) : state_(std::make_unique<State>()) {
  state_->reader.bytes = std::move(bytes);
  state_->kind = std::move(kind);
  zip_source_t* const source = zip_source_function_create(serve, &state_->reader, nullptr);
  if (source == nullptr) {
    throw std::bad_alloc();
  }
  state_->archive.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
  if (!state_->archive) {
    zip_source_free(source);
    throw unsound(state_->kind, "it is cut off or damaged; the download may not have finished");
  }
}

ZipArchive::~ZipArchive() = default;

std::vector<std::string> ZipArchive::names() const {
  zip_t* const archive = state_->archive.get();
  std::vector<std::string> names;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const char* const name = zip_get_name(archive, index, 0);
    if (name == nullptr) {
      throw unsound(state_->kind, zip_strerror(archive));
    }
    names.emplace_back(name);
  }
  return names;
}

bool ZipArchive::has(const std::string& name) const {
  return zip_name_locate(state_->archive.get(), name.c_str(), 0) >= 0;
}

std::string ZipArchive::text(const std::string& name) const {
  const zip_stat_t entry = state_->find(name);
  if (entry.size > limits::kTextFileBytes) {
    throw Error(ErrorCode::LimitExceeded,
                "its " + name + " is larger than " + format_bytes(limits::kTextFileBytes));
  }
  return MemberStream(state_->archive.get(), state_->kind, entry).read_string(0, entry.size);
}

SourcePtr ZipArchive::member(const std::string& name) const {
  const zip_stat_t entry = state_->find(name);
  const auto stream = std::make_shared<MemberStream>(state_->archive.get(), state_->kind, entry);
  if (entry.comp_method != ZIP_CM_STORE || entry.size < 2) {
    return state_->store.keep({DType::UInt8, {static_cast<int64_t>(entry.size)}, stream}).source();
  }
  // libzip does not tell where a member's data starts, but reading its first byte shows it.
  stream->read_string(0, 1);
  const uint64_t start = state_->reader.position - 1;
  // Nothing else guards the weights, so the rest is read for the checksum alone.
  const Scratch buffer(kChecksumChunkBytes);
  for (uint64_t offset = 1; offset < entry.size; offset += kChecksumChunkBytes) {
    stream->read(offset, buffer.bytes().first(std::min(kChecksumChunkBytes, entry.size - offset)));
  }
  return slice_source(state_->reader.bytes, start, entry.size);
}

}  // namespace graftwork
