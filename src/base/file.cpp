#include "internal/base/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "graftwork/base/error.h"
#include "internal/base/system.h"

namespace graftwork {
namespace {

constexpr int kMostLinks = 40;  // As many as Linux follows.

/// The system gives out the lowest free number, so that tells how many are in use.
bool leaves_room(const Descriptor& descriptor) {
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         std::cmp_less(descriptor.get(), limit.rlim_cur / 4);
}

/// /dev/stdout and /dev/fd lead into /proc, by a link that looks like the file that is open there.
bool leads_through_proc(std::filesystem::path path) {
  for (int hop = 0; hop < kMostLinks; ++hop) {
    if (os::is_process_folder(folder_of(path))) {
      return true;
    }
    std::error_code not_a_link;
    path = folder_of(path) / std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) {
      break;
    }
  }
  return false;
}

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (is_open()) {
    ::close(number_);
  }
}

InputFile::InputFile(std::filesystem::path path, Hold hold)
    : path_(std::move(path)), absolute_path_(std::filesystem::current_path() / path_) {
  Descriptor descriptor = open();
  stamp_ = stamp_of(descriptor);
  if (hold == Hold::Open || (hold == Hold::IfRoom && leaves_room(descriptor))) {
    held_ = std::move(descriptor);
  }
}

Descriptor InputFile::open() const {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor descriptor(::open(absolute_path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!descriptor.is_open()) {
    throw Error::from_errno(errno, "open", path_);
  }
  return descriptor;
}

InputFile::Stamp InputFile::stamp_of(const Descriptor& descriptor) const {
  struct stat status{};
  if (::fstat(descriptor.get(), &status) != 0) {
    throw Error::from_errno(errno, "examine", path_);
  }
  if (!S_ISREG(status.st_mode)) {
    const bool folder = S_ISDIR(status.st_mode);
    throw Error(ErrorCode::InvalidInput,
                folder ? "is a folder, not a file" : "is a pipe or a device, not a regular file",
                path_);
  }
  return {.inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .modified_seconds = status.st_mtim.tv_sec,
          .modified_nanoseconds = status.st_mtim.tv_nsec};
}

void InputFile::read(uint64_t offset, Bytes out) const {
  Descriptor reopened;
  if (!held_.is_open()) {
    reopened = open();
    if (stamp_of(reopened) != stamp_) {
      throw changed_while_read(path_);
    }
  }
  const int descriptor = held_.is_open() ? held_.get() : reopened.get();
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor, out.data(), out.size(), static_cast<off_t>(offset));
    if (count == 0) {
      throw changed_while_read(path_);
    }
    if (count > 0) {
      offset += static_cast<uint64_t>(count);
      out = out.subspan(static_cast<size_t>(count));
    } else if (errno != EINTR) {
      throw Error::from_errno(errno, "read", path_);
    }
  }
}

void InputFile::verify_unchanged() const {
  if ((held_.is_open() ? stamp_of(held_) : stamp_of(open())) != stamp_) {
    throw changed_while_read(path_);
  }
}

Error changed_while_read(const std::filesystem::path& path) {
  return {ErrorCode::Io, "changed while it was being read; try again when nothing writes to it",
          path};
}

bool InputFile::is_still_at_its_path() const {
  try {
    return stamp_of(open()) == stamp_;
  } catch (const Error&) {
    return false;
  }
}

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path directory_entry_of(const std::filesystem::path& path) {
  return real_path_of(folder_of(path)) / path.filename();
}

bool leads_into(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const std::filesystem::path relative =
      real_path_of(path).lexically_relative(real_path_of(folder));
  return !relative.empty() && *relative.begin() != "..";
}

bool replaces(const std::filesystem::path& target, const std::filesystem::path& existing) {
  const std::filesystem::path entry = directory_entry_of(target);
  return entry == directory_entry_of(existing) || entry == real_path_of(existing);
}

void refuse_stream_output(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path == "-" || std::filesystem::is_other(path, ignored) || leads_through_proc(path)) {
    throw Error(ErrorCode::Io,
                "is a pipe, a device or a stream, but outputs are renamed into place; name a "
                "file or a folder to write",
                path);
  }
}

std::filesystem::path real_path_of(const std::filesystem::path& path) {
  std::error_code failure;
  std::filesystem::path real =
      std::filesystem::weakly_canonical(std::filesystem::current_path() / path, failure);
  if (failure) {
    throw Error::from_errno(failure.value(), "follow the path", path);
  }
  return real;
}

}  // namespace graftwork
