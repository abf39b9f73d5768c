#include "commands/paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "commands/spelling.h"
#include "internal/base/file.h"
#include "internal/base/text.h"

namespace graftwork::commands {
namespace {

constexpr std::array<std::string_view, 11> kTellingExtensions = {
    ".h5",    ".json", ".keras",       ".npz", ".onnx", ".onnxtxt",
    ".pbtxt", ".py",   ".safetensors", ".txt", ".yaml"};

struct NamedPath {
  std::string option;
  std::filesystem::path path;
  PathRole role = PathRole::None;
};

void require_separate(const NamedPath& written, const NamedPath& other) {
  if (other.role == PathRole::Written &&
      directory_entry_of(written.path) == directory_entry_of(other.path)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} and {} would both write it", written.option, other.option),
                written.path);
  }
  std::error_code ignored;
  const bool is_read = other.role == PathRole::Read || other.role == PathRole::ReadWhole;
  if (std::filesystem::is_regular_file(other.path, ignored)
          ? is_read && replaces(written.path, other.path)
          : other.role == PathRole::ReadWhole &&
                std::filesystem::equivalent(written.path, other.path, ignored)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} would destroy what {} reads", written.option, other.option),
                written.path);
  }
}

}  // namespace

void require_separate_paths(const Options& options) {
  const auto output = std::ranges::find(options, "output", &Option::keyword);
  std::vector<NamedPath> paths;
  for (const Option& option : options) {
    for (const std::string& path : option.paths) {
      if (option.role != PathRole::WrittenBesideOutput) {
        paths.push_back({mention(option.keyword()), path, option.role});
      } else if (output != options.end() && !output->paths.empty() && !path.empty()) {
        const auto folder = std::filesystem::path(output->paths.front()).parent_path();
        paths.push_back({mention(option.keyword()), folder / path, PathRole::Written});
      }
    }
  }
  for (const NamedPath& written : paths) {
    if (written.role != PathRole::Written) {
      continue;
    }
    refuse_stream_output(written.path);
    for (const NamedPath& other : paths) {
      if (&other != &written) {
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

}  // namespace graftwork::commands
