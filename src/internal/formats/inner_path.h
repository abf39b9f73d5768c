#pragma once

#include <filesystem>
#include <string_view>

namespace graftwork {

/// Checks a path that a model gives for one of its own files, and returns it in normal form. Throws
/// if it is absolute or climbs out of the model's folder.
std::filesystem::path checked_inner_path(std::string_view text);

/// The file that `inner_path` names in `folder`. Throws if a symbolic link leads out of the folder,
/// unless it leads from a Hugging Face snapshot to that cache's blobs, or to where `anchor` (the
/// model's own file) really is.
std::filesystem::path resolve_inner_path(std::string_view inner_path,
                                         const std::filesystem::path& folder,
                                         const std::filesystem::path& anchor = {});

}  // namespace graftwork
