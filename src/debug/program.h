#pragma once

#include <functional>
#include <string>
#include <vector>

namespace graftwork::debug {

struct ProgramEnd {
  enum class Kind : uint8_t { Exit, Signal, Timeout };

  Kind kind = Kind::Exit;
  int code = 0;        ///< The status, or the negated number of the signal.
  std::string output;  ///< Both streams. Of more than 16 MiB, the start and the end.
};

/// Runs a program from the PATH, with no input. Whatever it starts ends with it, and with this
/// process. `while_waiting` is called now and then, and may throw. Throws if it cannot be started.
ProgramEnd run_program(std::vector<std::string> command, double timeout_seconds,
                       const std::function<void()>& while_waiting);

}  // namespace graftwork::debug
