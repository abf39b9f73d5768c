#pragma once

#include <string>
#include <vector>

#include "cli/terminal.h"
#include "internal/commands/command.h"

namespace graftwork::cli {

struct CommandLine {
  /// Null if help or the version was asked for, and has been printed.
  const commands::Description* command = nullptr;
  commands::Settings settings;
};

/// Sets the terminal's own flags too. Throws an `InvalidArgument` error on wrong usage.
CommandLine parse_command_line(std::vector<std::string> words, Terminal& terminal);

}  // namespace graftwork::cli
