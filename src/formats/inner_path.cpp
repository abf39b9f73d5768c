#include "internal/formats/inner_path.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/base/error.h"
#include "internal/base/file.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

/// Newer caches keep a repository's blobs as links into one store, at CACHE/blobs/XX/HASH.
bool is_shared_blob(const fs::path& file, const fs::path& cache) {
  constexpr size_t kHashDigits = 64;
  const std::string hash = file.filename().string();
  return hash.size() == kHashDigits &&
         hash.find_first_not_of("0123456789abcdef") == std::string::npos &&
         file.parent_path() == cache / "blobs" / hash.substr(0, 2);
}

/// A Hugging Face cache keeps CACHE/REPO/snapshots/REVISION/... as links to CACHE/REPO/blobs/HASH.
/// Real paths are compared, so a folder of blobs that is itself a link opens no way out.
bool leads_to_cache_blob(const fs::path& path, const fs::path& folder) {
  const fs::path file = real_path_of(path);
  for (fs::path above = real_path_of(folder); above.has_relative_path();
       above = above.parent_path()) {
    const fs::path repository = above.parent_path();
    if (above.filename() == "snapshots" && (file.parent_path() == repository / "blobs" ||
                                            is_shared_blob(file, repository.parent_path()))) {
      return true;
    }
  }
  return false;
}

}  // namespace

fs::path checked_inner_path(std::string_view text) {
  fs::path path = fs::path(text).lexically_normal();
  if (text.empty() || text.find('\0') != std::string_view::npos || path.is_absolute() ||
      *path.begin() == "..") {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("the path '{}' must be relative and stay in the model's folder", text));
  }
  return path;
}

fs::path resolve_inner_path(std::string_view inner_path, const fs::path& folder,
                            const fs::path& anchor) {
  fs::path path = folder / checked_inner_path(inner_path);
  if (leads_into(path, folder) || leads_to_cache_blob(path, folder) ||
      (!anchor.empty() && leads_into(path, real_path_of(anchor).parent_path()))) {
    return path;
  }
  throw Error(ErrorCode::InvalidInput,
              fmt::format("'{}' is a link that leaves the model's folder, to '{}'; if that is "
                          "meant, put the file itself in the folder",
                          inner_path, real_path_of(path).string()));
}

}  // namespace graftwork
