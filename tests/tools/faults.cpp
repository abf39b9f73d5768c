// Preloaded into the program under test to make the file system fail on cue.
//
//   FAULT_AT=n      the n-th call that changes a file is struck, counting from 1
//   FAULT_KIND      "kill": the process dies there; "stop": it waits there for SIGCONT;
//                   "interrupt": it gets Ctrl-C there;
//                   "full": the call fails with ENOSPC;
//                   "shrink": the file named by FAULT_FILE is cut short there
//   FAULT_PLAIN_FS  if set, there are no unnamed files and no hard links, as on FAT
//   FAULT_MACHINE   a file with a boot ID: the disk is shared storage, seen from that machine,
//                   which learns nothing of the others' locks and processes
//   FAULT_OVERLAY   if set, folders cannot be swapped, as in a lower layer of overlayfs
//   FAULT_CRASH_IN  a namespace, whose code crashes where it would throw one of its exceptions
//   FAULT_LOG       a file that gets the name of each such call

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <fstream>
#include <string>
#include <typeinfo>

namespace {

std::string setting(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Whether this call is to fail.
bool strikes(const char* call) {
  static std::atomic<int> count = 0;
  if (const std::string log = setting("FAULT_LOG"); !log.empty()) {
    std::ofstream(log, std::ios::app) << call << '\n';
  }
  if (std::to_string(++count) != setting("FAULT_AT")) {
    return false;
  }
  if (setting("FAULT_KIND") == "shrink") {
    return truncate(setting("FAULT_FILE").c_str(), 100) != 0;
  }
  if (setting("FAULT_KIND") == "kill") {
    kill(getpid(), SIGKILL);
  }
  if (setting("FAULT_KIND") == "interrupt" || setting("FAULT_KIND") == "stop") {
    return kill(getpid(), setting("FAULT_KIND") == "stop" ? SIGSTOP : SIGINT) != 0;
  }
  errno = ENOSPC;
  return true;
}

template <typename... Arguments>
ssize_t forward(const char* call, Arguments... arguments) {
  const auto real = reinterpret_cast<ssize_t (*)(Arguments...)>(dlsym(RTLD_NEXT, call));
  return strikes(call) ? -1 : real(arguments...);
}

bool is_on_shared_storage() { return !setting("FAULT_MACHINE").empty(); }

bool refuse_on_plain_fs() {
  errno = EOPNOTSUPP;
  return !setting("FAULT_PLAIN_FS").empty();
}

}  // namespace

// These repeat glibc's declarations, parameter names aside.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int open(const char* path, int flags, ...) {
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  mode_t mode = 0;
  if (unnamed || (flags & O_CREAT) != 0) {
    va_list arguments;
    va_start(arguments, flags);
    mode = va_arg(arguments, mode_t);
    va_end(arguments);
  }
  if (unnamed && refuse_on_plain_fs()) {
    return -1;
  }
  const std::string machine = setting("FAULT_MACHINE");
  const bool asks_machine = !machine.empty() && std::string(path).ends_with("/boot_id");
  return static_cast<int>(
      syscall(SYS_openat, AT_FDCWD, asks_machine ? machine.c_str() : path, flags, mode));
}

int statfs(const char* path, struct statfs* system) noexcept {
  const auto result = static_cast<int>(syscall(SYS_statfs, path, system));
  if (result == 0 && is_on_shared_storage()) {
    system->f_type = NFS_SUPER_MAGIC;
  }
  return result;
}

int flock(int file, int operation) noexcept {
  return is_on_shared_storage() ? 0 : static_cast<int>(syscall(SYS_flock, file, operation));
}

int kill(pid_t process, int signal) noexcept {
  if (signal == 0 && is_on_shared_storage()) {
    errno = ESRCH;
    return -1;
  }
  return static_cast<int>(syscall(SYS_kill, process, signal));
}

ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  return forward("pwrite", file, bytes, size, offset);
}

int fallocate(int file, int mode, off_t offset, off_t size) {
  return static_cast<int>(forward("fallocate", file, mode, offset, size));
}

int fsync(int file) { return static_cast<int>(forward("fsync", file)); }

int rename(const char* from, const char* to) noexcept {
  return static_cast<int>(forward("rename", from, to));
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to,
              unsigned flags) noexcept {
  if (!setting("FAULT_OVERLAY").empty()) {
    errno = EXDEV;
    return -1;
  }
  return static_cast<int>(forward("renameat2", from_folder, from, to_folder, to, flags));
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
void __cxa_throw(void* exception, void* type, void (*destroy)(void*)) {
  const std::string space = setting("FAULT_CRASH_IN");
  const std::string name = static_cast<std::type_info*>(type)->name();
  if (!space.empty() && name.find(space) != std::string::npos) {
    std::raise(SIGSEGV);
  }
  reinterpret_cast<decltype(&__cxa_throw)>(dlsym(RTLD_NEXT, "__cxa_throw"))(exception, type,
                                                                            destroy);
  std::abort();
}

int link(const char* from, const char* to) noexcept {
  return refuse_on_plain_fs() ? -1 : static_cast<int>(forward("link", from, to));
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) noexcept {
  return static_cast<int>(forward("linkat", from_folder, from, to_folder, to, flags));
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
