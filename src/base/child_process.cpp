#include "internal/base/child_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "graftwork/base/error.h"
#include "internal/base/channel.h"

namespace graftwork {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) {
    pointers.push_back(word.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> with_inherited(const std::vector<std::string>& own) {
  std::vector<std::string> all = own;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    if (std::ranges::none_of(own,
                             [&](const std::string& each) { return each.starts_with(name); })) {
      all.emplace_back(variable);
    }
  }
  if (std::getenv("ORT_DISABLE_TELEMETRY") == nullptr) {
    all.emplace_back("ORT_DISABLE_TELEMETRY=1");  // A user's script may import ONNX Runtime.
  }
  return all;
}

std::string describe_end(int status) {
  return WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command, std::vector<std::string> variables,
                           Socket where) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error::from_errno(errno, "start", command.at(0));
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (where == Socket::OnStandardStreams) {
    ::posix_spawn_file_actions_adddup2(&actions, far_end.get(), STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, far_end.get(), STDOUT_FILENO);
  } else {
    ::posix_spawn_file_actions_adddup2(&actions, far_end.get(), kHelperDescriptor);
    ::posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  variables = with_inherited(variables);
  const int failure = ::posix_spawnp(&id_, command.at(0).c_str(), &actions, nullptr,
                                     pointers_to(command).data(), pointers_to(variables).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw Error::from_errno(failure, "start", command.at(0));
  }
}

void ChildProcess::kill() {
  if (id_ != 0) {
    ::kill(id_, SIGKILL);
    wait();
  }
}

std::string run_filter(const std::vector<std::string>& command, std::string_view input) {
  ChildProcess child(command, {}, ChildProcess::Socket::OnStandardStreams);
  transfer_all(::send, child.socket(), std::span(input));
  ::shutdown(child.socket(), SHUT_WR);
  std::string output;
  std::array<char, 16384> block{};
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = ::recv(child.socket(), block.data(), block.size(), 0);
    output.append(block.data(), std::max<ssize_t>(count, 0));
  }
  if (const std::string end = child.wait(); end != describe_end(0)) {
    throw Error(ErrorCode::Io, end, command.at(0));
  }
  return output;
}

std::string ChildProcess::wait() {
  socket_ = Descriptor();
  int status = 0;
  while (id_ != 0 && ::waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  id_ = 0;
  return describe_end(status);
}

}  // namespace graftwork
