#include "cli/paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "graftwork/base/error.h"
#include "internal/base/file.h"
#include "internal/base/text.h"

namespace graftwork::cli {
namespace {

constexpr std::array<std::string_view, 11> kTellingExtensions = {
    ".h5",    ".json", ".keras",       ".npz", ".onnx", ".onnxtxt",
    ".pbtxt", ".py",   ".safetensors", ".txt", ".yaml"};

struct NamedPath {
  std::string flag;
  std::filesystem::path path;
  bool is_written = false;
};

std::vector<std::string> paths_in(const Argument& argument) {
  const std::string& kind = argument.value_name;
  if (kind != "FILE" && kind != "DIR" && kind != "PATH" && kind != "SAMPLES") {
    return {};
  }
  if (const auto* const list = std::get_if<std::vector<std::string>*>(&argument.target)) {
    return **list;
  }
  const std::string& path = *std::get<std::string*>(argument.target);
  return path.empty() ? std::vector<std::string>() : std::vector{path};
}

void require_separate(const NamedPath& written, const NamedPath& other) {
  if (other.is_written && directory_entry_of(written.path) == directory_entry_of(other.path)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} and {} would both write it", written.flag, other.flag),
                written.path);
  }
  std::error_code ignored;
  if (!other.is_written && std::filesystem::is_regular_file(other.path, ignored) &&
      replaces(written.path, other.path)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} would destroy what {} reads", written.flag, other.flag),
                written.path);
  }
}

}  // namespace

void require_separate_paths(const std::vector<Argument>& arguments) {
  std::vector<NamedPath> paths;
  for (const Argument& argument : arguments) {
    const std::string flag = argument.names.substr(0, argument.names.find(','));
    for (const std::string& path : paths_in(argument)) {
      paths.push_back({flag, path, flag == "-o" || flag.starts_with("--save-")});
    }
  }
  for (const NamedPath& written : paths) {
    if (written.is_written) {
      refuse_stream_output(written.path);
    }
    for (const NamedPath& other : paths) {
      if (written.is_written && &other != &written) {
        require_separate(written, other);
      }
    }
  }
}

void require_fitting_extension(const std::string& path, std::string_view own) {
  const std::string extension = lower_case_extension(path);
  if (extension != own && std::ranges::count(kTellingExtensions, extension) != 0) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("is the name of another kind of file; end it in {}", own), path);
  }
}

}  // namespace graftwork::cli
