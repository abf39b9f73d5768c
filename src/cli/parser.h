#pragma once

#include <string>
#include <vector>

#include "cli/terminal.h"

namespace graftwork::cli {

/// Fills in the chosen command's arguments and returns it; null if help or the version was asked
/// for and has been printed. Throws an `InvalidArgument` error on wrong usage.
Command* parse_command_line(std::vector<std::string> words, const CommandList& commands,
                            Terminal& console);

}  // namespace graftwork::cli
