#include "internal/base/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/staging.h"
#include "graftwork/base/error.h"
#include "internal/base/system.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

void require_replaceable(const fs::path& target) {
  struct stat folder{};
  if (::stat(target.c_str(), &folder) != 0) {
    return;
  }
  if (!S_ISDIR(folder.st_mode)) {
    throw Error(ErrorCode::Io, "is a file, but the output is a folder", target);
  }
  if (os::is_mount_point(target) || leads_into(".", target)) {
    throw Error(ErrorCode::Io,
                "is a mount point or holds the current folder, so it cannot be replaced; name a "
                "folder inside it, or run from outside it",
                target);
  }
}

/// Holds off other runs that write into the same parent folder, for as long as it is open.
Descriptor take_turn(const fs::path& target) {
  Descriptor turn = staging::open_folder(target.parent_path());
  ::flock(turn.get(), LOCK_EX);
  return turn;
}

/// A task that died on another machine leaves these.
void remove_partial_files(const fs::path& folder) {
  std::vector<fs::path> partial;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with(staging::kHiddenPrefix)) {
      partial.push_back(entry.path());
    }
  }
  for (const fs::path& path : partial) {
    fs::remove_all(path);
  }
}

/// overlayfs cannot rename a folder of a lower layer, such as one that came with a container's
/// image. It is removed instead, while the new one waits under a name that no later run removes.
void replace_by_removing(const fs::path& successor, const fs::path& target) {
  const fs::path waiting =
      staging::unique_name(target.parent_path(), target.filename().string() + ".new-");
  staging::rename_or_throw(successor, waiting);
  ::fsync(staging::open_folder(target.parent_path()).get());
  std::error_code failure;
  fs::remove_all(target, failure);
  if (failure) {
    throw Error::from_errno(failure.value(),
                            "remove it for the output, which is in '" + waiting.string() + "'",
                            target);
  }
  staging::rename_or_throw(waiting, target);
}

}  // namespace

OutputFolder::OutputFolder(const fs::path& target) {
  refuse_stream_output(target);
  target_ = real_path_of(target);
  if (!target_.has_filename()) {
    target_ = target_.parent_path();
  }
  require_replaceable(target_);
  staging::prepare_folder_of(target_);
  // Another run may take it for abandoned before it is locked.
  while (!staging::name_is_taken(staging_)) {
    staging_ = staging::unique_name(target_.parent_path(), staging::kHiddenPrefix);
    if (::mkdir(staging_.c_str(), 0777) != 0) {
      throw Error::from_errno(errno, "write", target);
    }
    lock_ = staging::open_folder(staging_);
    ::flock(lock_.get(), LOCK_EX);  // Tells other runs that it is not abandoned.
  }
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);  // After a commit, this is the earlier folder.
}

std::vector<fs::path> OutputFolder::carry_over(const std::set<fs::path>& superseded) const {
  std::vector<fs::path> carried;
  for (auto entry = fs::recursive_directory_iterator(target_); entry != fs::end(entry); ++entry) {
    const fs::path relative = entry->path().lexically_relative(target_);
    const fs::path kept = staging_ / relative;
    if (entry->is_directory() && !entry->is_symlink()) {
      if (os::is_mount_point(entry->path())) {
        throw Error(ErrorCode::Io, "is a mount point, so the folder around it cannot be replaced",
                    entry->path());
      }
      fs::create_directory(kept, entry->path());
    } else if (!superseded.contains(relative) && !staging::name_is_taken(kept)) {
      staging::link_or_copy(entry->path(), kept);
      carried.push_back(relative);
      continue;
    } else {
      refuse_stream_output(entry->path());
    }
    if (std::error_code ignored; !entry->is_symlink()) {  // It may have no successor.
      fs::permissions(kept, entry->status().permissions(), ignored);
    }
  }
  fs::permissions(staging_, fs::status(target_).permissions());
  return carried;
}

void OutputFolder::sync_contents() const {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(staging_)) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW;
    const Descriptor file(::open(entry.path().c_str(), flags));
    if (file.is_open() && ::fsync(file.get()) != 0 && errno != EINVAL) {
      throw Error::from_errno(errno, "write", target_);
    }
  }
  ::fsync(lock_.get());
}

void OutputFolder::swap_into_place() const {
  const int failure = os::exchange(staging_, target_);
  if (failure == 0) {
    return;
  }
  if (failure == EXDEV) {
    replace_by_removing(staging_, target_);
    return;
  }
  if (failure != EINVAL && failure != ENOSYS) {
    throw Error::from_errno(failure, "put the output in place", target_);
  }
  // This file system cannot swap. A kill between the renames leaves the earlier folder under a
  // plain name, which no later run removes.
  const fs::path aside =
      staging::unique_name(target_.parent_path(), target_.filename().string() + ".earlier-");
  staging::rename_or_throw(target_, aside);
  try {
    staging::rename_or_throw(staging_, target_);
  } catch (const Error&) {
    staging::rename_or_throw(aside, target_);
    throw;
  }
  staging::rename_or_throw(aside, staging_);
}

std::vector<fs::path> OutputFolder::commit(const std::set<fs::path>& superseded) {
  const Descriptor turn = take_turn(target_);
  try {
    remove_partial_files(staging_);
    if (!staging::name_is_taken(target_) || fs::is_empty(target_)) {
      staging::rename_or_throw(staging_, target_);
      return {};
    }
    std::vector<fs::path> carried = carry_over(superseded);
    sync_contents();
    swap_into_place();
    ::fsync(turn.get());
    return carried;
  } catch (const fs::filesystem_error& error) {
    throw Error::from_errno(error.code().value(), "keep the files that are there", target_);
  }
}

}  // namespace graftwork
