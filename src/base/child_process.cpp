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

namespace graftwork {
namespace {

constexpr int kChannel = 3;
constexpr uint64_t kLongestMessage = uint64_t{1} << 31;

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

/// Repeats `send` or `recv` until all the bytes have been moved; false if the other end has gone.
template <typename Transfer, typename Span>
bool transfer_all(const Transfer& transfer, const Descriptor& channel, Span bytes) {
  while (!bytes.empty()) {
    const ssize_t count = transfer(channel.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return false;
    }
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

std::string describe_end(int status) {
  return WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command, std::vector<std::string> variables,
                           bool is_a_filter) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error::from_errno(errno, "start", command.at(0));
  }
  channel_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (is_a_filter) {
    ::posix_spawn_file_actions_adddup2(&actions, far_end.get(), STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, far_end.get(), STDOUT_FILENO);
  } else {
    ::posix_spawn_file_actions_adddup2(&actions, far_end.get(), kChannel);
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

ChildProcess::~ChildProcess() {
  if (id_ != 0) {
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }
}

void ChildProcess::send(ConstBytes message) const {
  const uint64_t length = message.size();
  if (transfer_all(::send, channel_, std::as_bytes(std::span<const uint64_t>(&length, 1)))) {
    transfer_all(::send, channel_, message);
  }
}

std::optional<std::string> ChildProcess::receive() const {
  uint64_t length = 0;
  if (!transfer_all(::recv, channel_, std::as_writable_bytes(std::span<uint64_t>(&length, 1)))) {
    return std::nullopt;
  }
  if (length > kLongestMessage) {
    throw Error(ErrorCode::LimitExceeded, "a helper program sent over 2 GiB at once");
  }
  std::string message(length, '\0');
  if (!transfer_all(::recv, channel_, writable_bytes_of(message))) {
    return std::nullopt;
  }
  return message;
}

std::string run_filter(const std::vector<std::string>& command, std::string_view input) {
  ChildProcess child(command, {}, /*is_a_filter=*/true);
  transfer_all(::send, child.channel_, bytes_of(input));
  ::shutdown(child.channel_.get(), SHUT_WR);
  std::string output;
  std::array<char, 16384> block{};
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = ::recv(child.channel_.get(), block.data(), block.size(), 0);
    output.append(block.data(), std::max<ssize_t>(count, 0));
  }
  if (const std::string end = child.wait(); end != describe_end(0)) {
    throw Error(ErrorCode::Io, end, command.at(0));
  }
  return output;
}

std::string ChildProcess::wait() {
  channel_ = Descriptor();
  int status = 0;
  while (id_ != 0 && ::waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  id_ = 0;
  return describe_end(status);
}

}  // namespace graftwork
