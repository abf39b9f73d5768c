#pragma once

#include <filesystem>
#include <string_view>

#include "internal/base/file.h"

// What output files and output folders share: hidden names, and clearing away abandoned ones.
namespace graftwork::staging {

inline constexpr std::string_view kHiddenPrefix = ".graftwork-partial-";

std::filesystem::path unique_name(const std::filesystem::path& folder, std::string_view prefix);

bool name_is_taken(const std::filesystem::path& path);

/// Makes the folder that is to hold `target`, and clears it of abandoned output.
void prepare_folder_of(const std::filesystem::path& target);

/// Removes what `unique_name` named with `prefix` on this machine, in a process that has ended.
void remove_abandoned(const std::filesystem::path& folder, std::string_view prefix);

Descriptor open_folder(const std::filesystem::path& folder);

void rename_or_throw(const std::filesystem::path& from, const std::filesystem::path& to);

/// Makes the new name `to` a hard link to `from`, or a synced copy where there are no hard links.
void link_or_copy(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace graftwork::staging
