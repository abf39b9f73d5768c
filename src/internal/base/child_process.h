#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "internal/base/file.h"

namespace graftwork {

/// A program that is connected to this one by a socket. `HelperProcess` adds the messages.
class ChildProcess {
 public:
  enum class Socket : uint8_t {
    OnDescriptor3,  ///< What the program prints goes to standard error.
    OnStandardStreams,
  };

  /// The program is looked for on the PATH. `variables`, as "NAME=value", override the inherited.
  ChildProcess(std::vector<std::string> command, std::vector<std::string> variables, Socket where);

  ~ChildProcess() { kill(); }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// Our end, until the program has ended.
  int socket() const { return socket_.get(); }

  /// Waits for the end, and says how it came: "exited with status 1".
  std::string wait();

  void kill();

  /// Whether it has been waited for or killed.
  bool has_ended() const { return id_ == 0; }

 private:
  Descriptor socket_;
  int id_ = 0;
};

/// What a program prints for that input, which it must read whole first. Throws if it fails.
std::string run_filter(const std::vector<std::string>& command, std::string_view input);

}  // namespace graftwork
