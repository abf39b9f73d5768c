#pragma once

#include <string>
#include <vector>

#include "internal/commands/option.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

// From the words of a command line to settings, for the program and for a pipeline's steps.
namespace graftwork::commands {

/// Parsing then adds what is given to `settings`.
void add_flags(CLI::App& app, const std::vector<OptionSpec>& options, Settings& settings);

/// Throws what CLI11 throws.
void parse_words(CLI::App& app, std::vector<std::string> words);

/// Splits at spaces outside quotes, as a shell does. Nothing is expanded or escaped.
std::vector<std::string> split_words(const std::string& line);

/// A flag that is none of the options is a setting too, for the caller to refuse.
Settings parse_flags(const std::vector<std::string>& words, std::vector<OptionSpec> options);

}  // namespace graftwork::commands
