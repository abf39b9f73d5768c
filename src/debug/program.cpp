#include "debug/program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>

#include "internal/base/file.h"

namespace graftwork::debug {
namespace {

constexpr size_t kLongestOutput = size_t{16} << 20;
constexpr int kPollMilliseconds = 10;
constexpr double kSecondsBetweenCalls = 0.2;

struct Pipe {
  Descriptor reading;
  Descriptor writing;
};

Pipe make_pipe(const std::string& program) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error::from_errno(errno, "start", program);
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// A process group that is killed with this object. Ctrl-C does not reach such a group, so its
/// leader is a shell that kills it when a pipe from this process closes.
class ProcessGroup {
 public:
  ProcessGroup() : lifeline_(make_pipe("/bin/sh")) {
    leader_ =
        start({"/bin/sh", "-c", "read line; kill -KILL 0"}, lifeline_.reading.get(), STDERR_FILENO);
  }

  ~ProcessGroup() {
    ::kill(-leader_, SIGKILL);
    while (::waitpid(-leader_, nullptr, 0) > 0 || errno == EINTR) {
    }
  }

  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;

  pid_t start(std::vector<std::string> command, int input, int output) const {
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    ::posix_spawnattr_setpgroup(&attributes, leader_);
    pid_t id = 0;
    const int failure = ::posix_spawnp(&id, words[0], &actions, &attributes, words.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (failure != 0) {
      throw Error::from_errno(failure, "start", command.at(0));
    }
    return id;
  }

 private:
  Pipe lifeline_;
  pid_t leader_ = 0;
};

/// Returns whether anything came in time.
bool read_more(const Descriptor& from, int milliseconds, std::string& output) {
  pollfd waiting = {from.get(), POLLIN, 0};
  std::array<char, 65536> block{};
  const ssize_t count =
      ::poll(&waiting, 1, milliseconds) > 0 ? ::read(from.get(), block.data(), block.size()) : 0;
  output.append(block.data(), std::max<ssize_t>(count, 0));
  if (output.size() > kLongestOutput) {
    output.erase(kLongestOutput / 4, kLongestOutput / 2);
  }
  return count > 0;
}

}  // namespace

ProgramEnd run_program(std::vector<std::string> command, double timeout_seconds,
                       const std::function<void()>& while_waiting) {
  const Pipe printed = make_pipe(command.at(0));
  const Descriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  ProgramEnd end = {.kind = ProgramEnd::Kind::Timeout};
  {
    const ProcessGroup group;
    const pid_t id = group.start(std::move(command), nothing.get(), printed.writing.get());
    const auto start = std::chrono::steady_clock::now();
    for (double seconds = 0, called = 0; seconds < timeout_seconds;) {
      read_more(printed.reading, kPollMilliseconds, end.output);
      if (int status = 0; ::waitpid(id, &status, WNOHANG) == id) {
        end.kind = WIFSIGNALED(status) ? ProgramEnd::Kind::Signal : ProgramEnd::Kind::Exit;
        end.code = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
        break;
      }
      seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      if (seconds > called + kSecondsBetweenCalls) {
        called = seconds;
        while_waiting();
      }
    }
  }
  // A pipe holds up to 1 MiB. A daemon that has left the group might write for ever.
  for (int block = 0; block < 16 && read_more(printed.reading, 0, end.output); ++block) {
  }
  return end;
}

}  // namespace graftwork::debug
