#include "formats/arrays/npz.h"

#include <zip.h>

#include <deque>
#include <memory>

#include "formats/arrays/npy.h"
#include "internal/base/scratch.h"

namespace graftwork {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr size_t kReadBytes = size_t{1} << 20;
constexpr zip_uint16_t kFirstDosDate = 0x21;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

Error zip_fault(const std::string& cause) {
  return {ErrorCode::InvalidInput, "is not a sound .npz file: " + cause};
}

Source buffer_source(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) {
    throw std::bad_alloc();
  }
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) {
    throw zip_fault(cause);
  }
  zip_source_keep(source.get());  // The archive has taken a reference of its own.
  return archive;
}

/// Reads to the end, since a declared size may lie, and the checksum is tested there.
template <typename Read>
std::string read_all(const Read& read) {
  std::string bytes;
  const Scratch buffer(kReadBytes);
  while (const zip_int64_t count = read(buffer.bytes().data(), kReadBytes)) {
    if (count < 0) {
      throw zip_fault("its data is damaged");
    }
    bytes.append(reinterpret_cast<const char*>(buffer.bytes().data()), count);
  }
  return bytes;
}

}  // namespace

Sample read_npz(const std::string& file) {
  const Source source = buffer_source(file);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  Sample arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* const stored_name = zip_get_name(archive.get(), index, ZIP_FL_ENC_RAW);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(
        zip_fopen_index(archive.get(), index, 0), zip_fclose);
    if (stored_name == nullptr || !entry) {
      throw zip_fault(zip_strerror(archive.get()));
    }
    std::string name = stored_name;
    name.resize(name.size() - (name.ends_with(kSuffix) ? kSuffix.size() : 0));
    try {
      const auto read = [&](void* to, size_t size) { return zip_fread(entry.get(), to, size); };
      arrays.push_back({name, read_npy(read_all(read))});
    } catch (const Error& error) {
      throw error.located({}, describe("array", name));
    }
  }
  return arrays;
}

std::string write_npz(const Sample& arrays) {
  std::deque<std::string> contents;  // The archive reads them when it is closed.
  const Source target = buffer_source({});
  Archive archive = open_archive(target, ZIP_TRUNCATE);
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const auto& [name, tensor] : arrays) {
    const Source content = buffer_source(contents.emplace_back(write_npy(tensor)));
    const zip_int64_t index = zip_file_add(archive.get(), (name + std::string(kSuffix)).c_str(),
                                           content.get(), ZIP_FL_ENC_UTF_8);
    if (index < 0) {
      throw Error(ErrorCode::Unsupported, zip_strerror(archive.get()), {}, describe("array", name));
    }
    zip_source_keep(content.get());
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    zip_file_set_dostime(archive.get(), index, 0, kFirstDosDate, 0);
  }
  if (zip_close(archive.get()) != 0) {
    throw Error(ErrorCode::Io, zip_strerror(archive.get()));
  }
  [[maybe_unused]] const zip_t* const closed = archive.release();
  contents.clear();
  zip_source_open(target.get());
  return read_all([&](void* to, size_t size) { return zip_source_read(target.get(), to, size); });
}

}  // namespace graftwork
