#include "formats/arrays/npz.h"

#include <zip.h>

#include <deque>
#include <memory>

#include "formats/arrays/npy.h"
#include "formats/zip_archive.h"

namespace graftwork {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr zip_uint16_t kFirstDosDate = 0x21;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

Source buffer_source(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) {
    throw std::bad_alloc();
  }
  return source;
}

Archive create_archive(const Source& source) {
  Archive archive(zip_open_from_source(source.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) {
    throw std::bad_alloc();
  }
  zip_source_keep(source.get());  // The archive has taken a reference of its own.
  return archive;
}

std::string contents_of(const Source& buffer) {
  zip_stat_t status;
  zip_source_stat(buffer.get(), &status);
  std::string bytes(status.size, 0);
  zip_source_open(buffer.get());
  zip_source_read(buffer.get(), bytes.data(), bytes.size());
  return bytes;
}

}  // namespace

Sample read_npz(SourcePtr file) {
  const ZipArchive archive(std::move(file), ".npz file");
  Sample arrays;
  for (const std::string& member : archive.names()) {
    const std::string name =
        member.substr(0, member.size() - (member.ends_with(kSuffix) ? kSuffix.size() : 0));
    try {
      arrays.push_back({name, read_npy(archive.member(member))});
    } catch (const Error& error) {
      throw error.located({}, describe("array", name));
    }
  }
  return arrays;
}

std::string write_npz(const Sample& arrays) {
  std::deque<std::string> contents;  // The archive reads them when it is closed.
  const Source target = buffer_source({});
  Archive archive = create_archive(target);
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
  return contents_of(target);
}

}  // namespace graftwork
