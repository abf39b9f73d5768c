#include "internal/base/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/staging.h"
#include "graftwork/base/error.h"
#include "internal/base/system.h"

namespace graftwork {
namespace fs = std::filesystem;
using namespace staging;
namespace {

constexpr std::string_view kInterimInfix = ".interim-";
constexpr mode_t kNewFileMode = 0666;

/// Makes the renames so far durable before the next one. Not every file system can.
void sync_folder(const fs::path& folder) { ::fsync(open_folder(folder).get()); }

/// Makes `target` a second name of `existing`, or a copy where there are no hard links.
void duplicate_over(const fs::path& existing, const fs::path& target) {
  const fs::path hidden = unique_name(folder_of(target), kHiddenPrefix);
  try {
    link_or_copy(existing, hidden);
    rename_or_throw(hidden, target);
  } catch (...) {
    ::unlink(hidden.c_str());
    throw;
  }
}

/// Commits the companion under `companion_name` and then the file that refers to it.
void commit_in_order(OutputFile& main, OutputFile& companion, const fs::path& companion_name) {
  const bool companion_is_new = !name_is_taken(companion_name);
  const bool has_earlier = name_is_taken(main.target());
  if (has_earlier) {
    companion.sync();
  }
  companion.commit_as(companion_name);
  try {
    if (has_earlier) {
      sync_folder(folder_of(companion_name));
    }
    main.commit();
  } catch (...) {
    if (companion_is_new) {
      ::unlink(companion_name.c_str());
    }
    throw;
  }
}

}  // namespace

OutputFile::OutputFile(fs::path target) : target_(std::move(target)) {
  refuse_stream_output(target_);
  struct stat earlier{};
  const bool has_earlier = ::stat(target_.c_str(), &earlier) == 0;
  if (!target_.has_filename() || (has_earlier && !S_ISREG(earlier.st_mode))) {
    throw Error(ErrorCode::Io, "is a folder; name a file to write", target_);
  }
  const fs::path folder = folder_of(target_);
  prepare_folder_of(target_);

  descriptor_ = os::open_unnamed(folder, kNewFileMode);
  if (!descriptor_.is_open()) {
    hidden_name_ = unique_name(folder, kHiddenPrefix);
    const int flags = O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC;
    descriptor_ = Descriptor(::open(hidden_name_.c_str(), flags, kNewFileMode));
  }
  if (!descriptor_.is_open()) {
    throw Error::from_errno(errno, "write", target_);
  }
  ::flock(descriptor_.get(), LOCK_EX | LOCK_NB);  // Tells other runs that it is not abandoned.
  if (has_earlier) {
    ::fchmod(descriptor_.get(), earlier.st_mode & 0777);
  }
}

OutputFile::~OutputFile() {
  if (!hidden_name_.empty()) {
    ::unlink(hidden_name_.c_str());
  }
}

fs::path OutputFile::staged_path() const {
  return hidden_name_.empty() ? os::path_of(descriptor_) : hidden_name_;
}

void OutputFile::stage_at(const fs::path& name) {
  if (!hidden_name_.empty()) {
    rename_or_throw(hidden_name_, name);
  } else if (::linkat(AT_FDCWD, staged_path().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) !=
             0) {
    throw Error::from_errno(errno, "put the output in place", target_);
  }
  hidden_name_ = name;
}

void OutputFile::reserve(uint64_t size) {
  const int failure = size == 0 ? 0 : os::reserve_space(descriptor_, size);
  // Any other failure only says that the file system cannot reserve space.
  if (failure == ENOSPC || failure == EDQUOT || failure == EFBIG) {
    throw Error::from_errno(failure, "write", target_);
  }
}

void OutputFile::write(uint64_t offset, ConstBytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        ::pwrite(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count >= 0) {
      offset += static_cast<uint64_t>(count);
      bytes = bytes.subspan(static_cast<size_t>(count));
    } else if (errno != EINTR) {
      throw Error::from_errno(errno, "write", target_);
    }
  }
}

void OutputFile::sync() const {
  if (::fsync(descriptor_.get()) != 0 && errno != EINVAL) {
    throw Error::from_errno(errno, "write", target_);
  }
}

void OutputFile::commit_as(const fs::path& name) {
  if (name_is_taken(name)) {
    sync();
  }
  if (hidden_name_.empty()) {
    stage_at(unique_name(folder_of(target_), kHiddenPrefix));
  }
  // A network file system reports a failed write only when a descriptor is closed.
  const int duplicate = ::dup(descriptor_.get());
  if (duplicate >= 0 && ::close(duplicate) != 0) {
    throw Error::from_errno(errno, "write", target_);
  }
  rename_or_throw(hidden_name_, name);
  hidden_name_.clear();
  descriptor_ = Descriptor();
}

void write_file(const fs::path& path, std::string_view content) {
  OutputFile file(path);
  file.write(0, bytes_of(content));
  file.commit();
}

void commit_pair(OutputFile& main, OutputFile& companion, const MainFileWriter& write_interim) {
  const fs::path main_folder = folder_of(main.target());
  const fs::path companion_folder = folder_of(companion.target());
  const std::string interim_prefix =
      companion.target().filename().string() + std::string(kInterimInfix);

  // Two runs on one target take turns, so that neither mixes its files with the other's.
  // An `OutputFolder` is one run's alone, and that run holds its lock already.
  const Descriptor turn = open_folder(main_folder);
  if (!main_folder.filename().string().starts_with(kHiddenPrefix)) {
    ::flock(turn.get(), LOCK_EX);
  }

  if (name_is_taken(main.target()) && name_is_taken(companion.target())) {
    const fs::path interim_companion = unique_name(companion_folder, interim_prefix);
    OutputFile interim(main.target());
    write_interim(interim, interim_companion.filename().string());
    main.sync();
    commit_in_order(interim, companion, interim_companion);
    sync_folder(main_folder);
    duplicate_over(interim_companion, companion.target());
    sync_folder(companion_folder);
    main.commit();
    sync_folder(main_folder);
    ::unlink(interim_companion.c_str());
  } else {
    commit_in_order(main, companion, companion.target());
  }
  remove_abandoned(companion_folder, interim_prefix);
}

}  // namespace graftwork
