#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/magic.h>
#include <malloc.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <random>
#include <thread>

#include "internal/base/system.h"

namespace graftwork::os {
namespace fs = std::filesystem;
namespace {

uint32_t file_system_of(const fs::path& folder) {
  struct statfs system{};
  return ::statfs(folder.c_str(), &system) == 0 ? static_cast<uint32_t>(system.f_type) : 0;
}

/// Version 2 of control groups has both numbers in one file. "max" and -1 mean no quota.
std::optional<unsigned> quota_of_group(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) {
    return std::nullopt;
  }
  return static_cast<unsigned>((quota + period - 1) / period);
}

}  // namespace

unsigned allowed_cores() {
  cpu_set_t allowed;
  return ::sched_getaffinity(0, sizeof(allowed), &allowed) == 0
             ? static_cast<unsigned>(CPU_COUNT(&allowed))
             : std::thread::hardware_concurrency();
}

std::optional<unsigned> cpu_quota(const fs::path& root) {
  std::optional<unsigned> least;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // The quota of each group above counts too. A container may see only its own, at the top.
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of_group(root / "sys/fs/cgroup" / controllers / group)) {
        least = std::min(*quota, least.value_or(*quota));
      }
      if (group.empty()) {
        break;
      }
    }
  }
  return least;
}

std::string boot_identifier() {
  const Descriptor file(::open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  std::array<char, 36> text{};
  return ::read(file.get(), text.data(), text.size()) > 0 ? std::string(text.data(), text.size())
                                                          : std::to_string(std::random_device()());
}

fs::path file_of_this_code() {
  Dl_info info = {};
  void* entry = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&file_of_this_code), &info, &entry, RTLD_DL_LINKMAP);
  const std::string_view name = entry != nullptr ? static_cast<link_map*>(entry)->l_name : "";
  return real_path_of(name.empty() ? "/proc/self/exe" : name);
}

bool is_on_local_disk(const fs::path& folder) {
  constexpr uint32_t kZfsMagic = 0x2FC12FC1;
  constexpr std::array<uint32_t, 8> kLocal = {
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,     F2FS_SUPER_MAGIC,
      kZfsMagic,        TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC, MSDOS_SUPER_MAGIC};
  return std::ranges::count(kLocal, file_system_of(folder)) != 0;
}

bool is_process_folder(const fs::path& folder) {
  return file_system_of(folder) == PROC_SUPER_MAGIC;
}

bool is_mount_point(const fs::path& folder) {
  struct statx own{};
  struct statx parent{};
  return ::statx(AT_FDCWD, folder.c_str(), 0, 0, &own) == 0 &&
         ::statx(AT_FDCWD, folder.parent_path().c_str(), 0, 0, &parent) == 0 &&
         ((own.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 ||
          own.stx_dev_major != parent.stx_dev_major || own.stx_dev_minor != parent.stx_dev_minor);
}

Descriptor open_unnamed(const fs::path& folder, unsigned mode) {
  if (::access("/proc/self/fd", X_OK) != 0) {
    return {};  // Such a file gets its name through /proc.
  }
  return Descriptor(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
}

fs::path path_of(const Descriptor& file) {
  return real_path_of("/proc/self") / "fd" / std::to_string(file.get());
}

int reserve_space(const Descriptor& file, uint64_t size) {
  return ::fallocate(file.get(), 0, 0, static_cast<off_t>(size)) == 0 ? 0 : errno;
}

int exchange(const fs::path& one, const fs::path& other) {
  return ::renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE) == 0 ? 0
                                                                                           : errno;
}

void release_free_pages() { ::malloc_trim(0); }

// glibc's fast bins scatter the nodes, and are slow to sweep up.
void tune_heap_for_graphs() { ::mallopt(M_MXFAST, 0); }

}  // namespace graftwork::os
