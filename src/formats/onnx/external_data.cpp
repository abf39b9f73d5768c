#include "formats/onnx/external_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "internal/base/checked.h"
#include "internal/formats/detect.h"
#include "internal/formats/inner_path.h"
#include "internal/tensor/file_source.h"

namespace graftwork::onnx_io {
namespace fs = std::filesystem;
namespace {

bool file_exists(const fs::path& path) {
  std::error_code failure;
  return fs::exists(path, failure) || failure;  // Opening it will tell what else is wrong.
}

}  // namespace

ExternalData::ExternalData(Origin& origin, LoadOptions options, DataResolver resolver)
    : origin_(&origin), options_(std::move(options)), resolver_(std::move(resolver)) {}

fs::path ExternalData::folder() const {
  return options_.external_data_dir.empty() ? folder_of(origin_->path())
                                            : options_.external_data_dir;
}

fs::path ExternalData::find(const std::string& location) const {
  const fs::path model = origin_->path();
  const bool told_where = !options_.external_data_dir.empty();
  fs::path path = resolve_inner_path(location, folder(), model);
  if (file_exists(path)) {
    return path;
  }
  // The model may have been opened through a link, with its data beside the real file.
  fs::path beside_real = resolve_inner_path(location, real_path_of(model).parent_path(), model);
  if (!told_where && file_exists(beside_real)) {
    return beside_real;
  }
  throw Error(ErrorCode::NotFound,
              fmt::format("its data file '{}' is missing; put it there; or "
                          "name its folder with the option `external_data_dir`",
                          path.string()));
}

const SourcePtr& ExternalData::open_file(const std::string& location) {
  SourcePtr& source = files_[location];
  if (!source) {
    const InputFile::Hold hold = InputFile::hold_for(origin_->data_files.size());
    origin_->data_files.push_back(std::make_shared<InputFile>(find(location), hold));
    origin_->data_paths.push_back(origin_->data_files.back()->path());
    source = file_source(origin_->data_files.back());
    refuse_lfs_pointer(*origin_->data_files.back());
  }
  return source;
}

SourcePtr ExternalData::open(const ExternalRange& range) {
  if (options_.ignore_external_data) {
    if (files_.try_emplace(range.location).second) {
      origin_->data_paths.push_back(folder() / checked_inner_path(range.location));
    }
    const std::string cause = fmt::format(
        "the data in '{}' is needed; leave out the option `ignore_external_data`", range.location);
    return unreadable_source(range.length.value_or(0),
                             Error(ErrorCode::InvalidArgument, cause, origin_->path()));
  }
  SourcePtr& source = ranges_[range];
  if (source) {
    return source;
  }
  const SourcePtr file = resolver_ ? resolver_(range.location) : open_file(range.location);
  const uint64_t length =
      range.length.value_or(file->size() - std::min(range.offset, file->size()));
  if (!range_fits(range.offset, length, file->size())) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("needs {} bytes at offset {} of '{}', which has only {}; that file is "
                            "cut off, or belongs to another model",
                            length, range.offset, range.location, file->size()));
  }
  source = slice_source(file, range.offset, length);
  return source;
}

}  // namespace graftwork::onnx_io
