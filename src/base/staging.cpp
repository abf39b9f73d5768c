#include "base/staging.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "graftwork/base/error.h"

namespace graftwork::staging {
namespace fs = std::filesystem;
namespace {

constexpr size_t kSuffixLength = 12;

}  // namespace

fs::path unique_name(const fs::path& folder, std::string_view prefix) {
  std::random_device entropy;
  return folder / fmt::format("{}{:08x}{:04x}", prefix, entropy(), entropy() & 0xFFFFU);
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
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure); !failure && entry != fs::directory_iterator();
       entry.increment(failure)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(prefix) || name.size() != prefix.size() + kSuffixLength) {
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
