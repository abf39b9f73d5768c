#pragma once

#include <filesystem>

namespace graftwork {

/// False if that cannot be found out.
inline bool is_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

}  // namespace graftwork
