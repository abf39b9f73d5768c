#pragma once

#include <optional>
#include <string>
#include <vector>

#include "internal/base/file.h"

namespace graftwork {

/// A helper program that exchanges messages with this one on its descriptor 3. A message is a
/// 64-bit length and that many bytes. What the helper prints goes to standard error.
class ChildProcess {
 public:
  /// The program is looked for on the PATH. `variables`, as "NAME=value", override the inherited.
  ChildProcess(std::vector<std::string> command, std::vector<std::string> variables)
      : ChildProcess(std::move(command), std::move(variables), /*is_a_filter=*/false) {}

  /// Kills the helper if it has not been waited for.
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// If the helper has gone, the next `receive` tells.
  void send(ConstBytes message) const;

  /// Nothing once the helper has gone.
  std::optional<std::string> receive() const;

  /// Waits for the end, and says how it came: "exited with status 1".
  std::string wait();

  /// Whether it has been waited for.
  bool has_ended() const { return id_ == 0; }

 private:
  friend std::string run_filter(const std::vector<std::string>& command, std::string_view input);

  ChildProcess(std::vector<std::string> command, std::vector<std::string> variables,
               bool is_a_filter);

  Descriptor channel_;
  int id_ = 0;
};

/// What a program prints for that input, which it must read whole first. Throws if it fails.
std::string run_filter(const std::vector<std::string>& command, std::string_view input);

}  // namespace graftwork
