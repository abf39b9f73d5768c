#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "graftwork/base/bytes.h"
#include "internal/base/file.h"

namespace graftwork {

/// A file that appears under its name whole or not at all.
///
/// It is written without a name in the target's folder, so a kill leaves nothing behind. Where the
/// file system cannot do that, it has a hidden name, which the next run removes if it is left.
/// A target that is a symbolic link is replaced, not written through.
class OutputFile {
 public:
  /// Makes the target's folders. Refuses a target that is a folder, a device or a stream.
  explicit OutputFile(std::filesystem::path target);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  const std::filesystem::path& target() const { return target_; }

  /// Claims disk space up front: a full disk shows at once, and the writes are faster.
  void reserve(uint64_t size);

  /// Safe to call from several threads.
  void write(uint64_t offset, ConstBytes bytes) const;

  /// A path from which this process and its children can read what is written, until the commit.
  std::filesystem::path staged_path() const;

  /// Gives the file a name until the commit, in a hidden folder beside the target.
  void stage_at(const std::filesystem::path& name);

  /// Waits until the bytes are on disk.
  void sync() const;

  /// Gives the file its name. It is synced first if it replaces another.
  void commit() { commit_as(target_); }

  /// As `commit`, under another name in the target's folder.
  void commit_as(const std::filesystem::path& name);

 private:
  std::filesystem::path target_;
  std::filesystem::path hidden_name_;
  Descriptor descriptor_;
};

/// A small file, whole or not at all.
void write_file(const std::filesystem::path& path, std::string_view content);

/// Writes the main file's content so that it refers to its companion by the given file name.
using MainFileWriter = std::function<void(OutputFile&, const std::string& companion_name)>;

/// Commits a file together with a companion that it refers to by name, such as a model and its
/// data. Wherever the process stops, the main file on disk finds the companion made for it.
///
/// Two renames are not atomic, so when an earlier pair exists, a main file from `write_interim`
/// bridges the two. It names the new companion under a temporary name.
void commit_pair(OutputFile& main, OutputFile& companion, const MainFileWriter& write_interim);

}  // namespace graftwork
