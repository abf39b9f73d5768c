#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "internal/base/file.h"

namespace graftwork {

/// A folder that appears under its name whole or not at all. It is filled under a hidden name
/// beside the target; if a kill leaves that, the next run on that machine removes it.
class OutputFolder {
 public:
  /// Makes the folders above the target. Refuses a target that a rename cannot safely replace.
  explicit OutputFolder(const std::filesystem::path& target);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const std::filesystem::path& target() const { return target_; }

  /// Where to put the files, from this process or any other.
  const std::filesystem::path& staging() const { return staging_; }

  /// Puts the folder in place. The files of an earlier one are carried over, except those that the
  /// new one has too and those in `superseded`, and are returned. Paths are relative to the folder.
  std::vector<std::filesystem::path> commit(const std::set<std::filesystem::path>& superseded);

 private:
  std::vector<std::filesystem::path> carry_over(
      const std::set<std::filesystem::path>& superseded) const;
  void sync_contents() const;
  void swap_into_place() const;

  std::filesystem::path target_;
  std::filesystem::path staging_;
  Descriptor lock_;
};

}  // namespace graftwork
