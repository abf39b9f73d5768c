#pragma once

#include <cstdint>
#include <filesystem>
#include <utility>

#include "graftwork/base/bytes.h"
#include "graftwork/base/error.h"

namespace graftwork {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_ = -1;
};

/// A regular file that is read by position, from any thread.
class InputFile {
 public:
  enum class Hold {
    Open,    ///< The file stays readable even when its name is given to another.
    Reopen,  ///< Each read opens it anew, for models with more files than a process may hold.
    IfRoom,  ///< `Open` while the process has most of its descriptors left, and else `Reopen`.
  };

  /// For the next of a model's files. A process may often hold only 1024, and some far fewer.
  static Hold hold_for(size_t files_so_far) {
    if (files_so_far == 0) {
      return Hold::Open;
    }
    return files_so_far < 128 ? Hold::IfRoom : Hold::Reopen;
  }

  explicit InputFile(std::filesystem::path path, Hold hold = Hold::Open);

  const std::filesystem::path& path() const { return path_; }
  const std::filesystem::path& absolute_path() const { return absolute_path_; }
  uint64_t size() const { return stamp_.size; }

  /// When it had last been written to as it was opened, in seconds.
  int64_t modified() const { return stamp_.modified_seconds; }

  /// Fills `out`, or throws.
  void read(uint64_t offset, Bytes out) const;

  /// Throws if the file has been written to since it was opened.
  void verify_unchanged() const;

  /// Whether another program that opens the path gets this file, unchanged.
  bool is_still_at_its_path() const;

 private:
  struct Stamp {
    uint64_t inode = 0;
    uint64_t size = 0;
    int64_t modified_seconds = 0;
    int64_t modified_nanoseconds = 0;
    bool operator==(const Stamp&) const = default;
  };

  Descriptor open() const;
  Stamp stamp_of(const Descriptor& descriptor) const;

  std::filesystem::path path_;
  std::filesystem::path absolute_path_;
  Descriptor held_;
  Stamp stamp_;
};

Error changed_while_read(const std::filesystem::path& path);

/// The folder that holds `path`; "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

/// The absolute name of the directory entry that `path` denotes: links are followed in its folders
/// but not in its last part. Two paths with one entry are replaced by the same rename.
std::filesystem::path directory_entry_of(const std::filesystem::path& path);

/// Whether `path`, with its links followed, is in `folder` or below it.
bool leads_into(const std::filesystem::path& path, const std::filesystem::path& folder);

/// Whether renaming a file to `target` takes away the file that `existing` names.
bool replaces(const std::filesystem::path& target, const std::filesystem::path& existing);

/// Throws if `path` is `-`, a device, a pipe, a socket or an open descriptor such as /dev/stdout,
/// or a link to one. An output is renamed into place, which would replace it.
void refuse_stream_output(const std::filesystem::path& path);

/// `path` made absolute, with every link followed as far as it exists.
std::filesystem::path real_path_of(const std::filesystem::path& path);

}  // namespace graftwork
