#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

// A worker's end of a `ChildProcess`.
namespace graftwork::worker {

inline constexpr int kChannel = 3;

/// The process ends when the library has gone, which is how it is told to.
template <typename Transfer, typename Byte>
void transfer_all(const Transfer& transfer, Byte* bytes, size_t count) {
  for (std::span rest(bytes, count); !rest.empty();) {
    const ssize_t moved = transfer(kChannel, rest.data(), rest.size());
    if (moved == 0 || (moved < 0 && errno != EINTR)) {
      std::_Exit(0);
    }
    rest = rest.subspan(std::max<ssize_t>(moved, 0));
  }
}

inline void send(std::string_view message) {
  const uint64_t length = message.size();
  transfer_all(::write, reinterpret_cast<const char*>(&length), sizeof(length));
  transfer_all(::write, message.data(), message.size());
}

inline std::string receive() {
  uint64_t length = 0;
  transfer_all(::read, reinterpret_cast<char*>(&length), sizeof(length));
  std::string message(length, '\0');
  transfer_all(::read, message.data(), message.size());
  return message;
}

inline void silence_errors() { ::dup2(::open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO); }

}  // namespace graftwork::worker
