#include "base/staging.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <random>
#include <system_error>

#include "graftwork/base/error.h"
#include "internal/base/system.h"

namespace graftwork::staging {
namespace fs = std::filesystem;
namespace {

// A suffix has, in hexadecimal, where it was made, by which process, and a random number.
constexpr size_t kPlaceDigits = 8;
constexpr size_t kProcessDigits = 6;
constexpr size_t kSuffixLength = kPlaceDigits + kProcessDigits + 6;

/// Processes with the same place see each other's locks. Shared storage may keep locks to each
/// machine, so there that holds only under one kernel and through one mount.
std::string place_of(const fs::path& folder) {
  uint32_t place = 0;
  if (!os::is_on_local_disk(folder)) {
    static const std::string boot = os::boot_identifier();
    struct stat status{};
    ::stat(folder.c_str(), &status);
    place = static_cast<uint32_t>(std::hash<std::string>()(boot + std::to_string(status.st_dev)));
  }
  return fmt::format("{:08x}", place);
}

/// Covers the moment before a lock is taken, and file systems whose locks do nothing.
bool is_another_running_process(std::string_view digits) {
  pid_t process = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), process, 16);
  return process > 0 && process != ::getpid() && (::kill(process, 0) == 0 || errno == EPERM);
}

}  // namespace

fs::path unique_name(const fs::path& folder, std::string_view prefix) {
  return folder / fmt::format("{}{}{:06x}{:06x}", prefix, place_of(folder), ::getpid(),
                              std::random_device()() & 0xFFFFFFU);
}

bool name_is_taken(const fs::path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

void prepare_folder_of(const fs::path& target) {
  std::error_code failure;
  fs::create_directories(folder_of(target), failure);
  if (failure) {
    throw Error::from_errno(failure.value(), "make its folder", target);
  }
  remove_abandoned(folder_of(target), kHiddenPrefix);
}

void remove_abandoned(const fs::path& folder, std::string_view prefix) {
  const std::string own_prefix = std::string(prefix) + place_of(folder);
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure); !failure && entry != fs::directory_iterator();
       entry.increment(failure)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(own_prefix) || name.size() != prefix.size() + kSuffixLength ||
        is_another_running_process(name.substr(own_prefix.size(), kProcessDigits))) {
      continue;
    }
    const Descriptor file(::open(entry->path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (file.is_open() && ::flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
      std::error_code ignored;
      fs::remove_all(entry->path(), ignored);
    }
  }
}

Descriptor open_folder(const fs::path& folder) {
  return Descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

void rename_or_throw(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    throw Error::from_errno(errno, "put the output in place", to);
  }
}

void link_or_copy(const fs::path& from, const fs::path& to) {
  if (::link(from.c_str(), to.c_str()) == 0) {
    return;
  }
  std::error_code failure;
  if (!fs::copy_file(from, to, failure)) {
    throw Error::from_errno(failure.value(), "copy", from);
  }
  ::fsync(Descriptor(::open(to.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

}  // namespace graftwork::staging
