#include "cli/parser.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <span>

#include "cli/polygraphy.h"
#include "internal/base/text.h"
#include "internal/commands/flags.h"

namespace graftwork::cli {
namespace {

using commands::all_commands;
using commands::Description;
using commands::find_command;

Error usage_error(std::string cause) { return {ErrorCode::InvalidArgument, std::move(cause)}; }

std::string group_of(const Description& command) {
  return std::string(command.name.substr(0, command.name.find(' ')));
}

CLI::App& add_command(CLI::App& app, const Description& command) {
  const std::string group = group_of(command);
  const std::string summary(command.summary);
  if (group == command.name) {
    return *app.add_subcommand(group, summary);
  }
  const std::string name(command.name.substr(group.size() + 1));
  CLI::App* parent = app.get_subcommand_no_throw(group);
  if (parent == nullptr) {
    parent = app.add_subcommand(group, "A group of commands: " + name)->require_subcommand(1, 1);
  } else {
    parent->description(parent->get_description() + ", " + name);
  }
  return *parent->add_subcommand(name, summary);
}

/// Whether the last of the first `count` words is a file, as in `inspect model` for a folder
/// "model".
bool ends_with_the_input(const std::vector<std::string>& words, size_t count) {
  std::error_code ignored;
  return find_command(words.front()) != nullptr &&
         (words.size() == count || words[count].starts_with('-')) &&
         std::filesystem::exists(words[count - 1], ignored);
}

const Description* command_named_by(const std::vector<std::string>& words) {
  const auto find = [](const std::string& name) {
    const Description* const found = find_command(name);
    return found != nullptr && found->name == name && !found->example.empty() ? found : nullptr;
  };
  const Description* const member = words.size() > 1 && !ends_with_the_input(words, 2)
                                        ? find(words[0] + " " + words[1])
                                        : nullptr;
  return member != nullptr || words.empty() ? member : find(words[0]);
}

/// The words after a flag such as --check are another program's, so no parser may see them.
void take_foreign_words(const std::vector<commands::OptionSpec>& options,
                        std::vector<std::string>& words, commands::Settings& settings) {
  const auto option =
      std::ranges::find(options, commands::Arity::Rest, &commands::OptionSpec::arity);
  const auto flag = std::ranges::find_if(words, [&](const std::string& word) {
    return option != options.end() && (option->names + ",").find(word + ",") != std::string::npos &&
           word.starts_with("--");
  });
  if (flag != words.end()) {
    commands::Setting::List rest;
    for (const std::string& word : std::span(flag + 1, words.end())) {
      rest.push_back({word});
    }
    settings.push_back({option->keyword(), {rest}});
    words.erase(flag, words.end());
  }
}

/// Replaces a leading "surgeon prune" and the like with our own name for the command.
void translate_spelling(std::vector<std::string>& words) {
  bool is_known = words.empty() || words.front().starts_with('-');
  for (const Description& description : all_commands()) {
    const std::vector<std::string> spelling =
        commands::split_words(std::string(description.polygraphy_spelling));
    if (!spelling.empty() && words.size() >= spelling.size() &&
        std::equal(spelling.begin(), spelling.end(), words.begin()) &&
        !ends_with_the_input(words, spelling.size())) {
      const std::vector<std::string> name = commands::split_words(std::string(description.name));
      words.insert(words.erase(words.begin(), words.begin() + std::ssize(spelling)), name.begin(),
                   name.end());
      if (!description.polygraphy_implies.empty()) {
        words.emplace(words.begin() + 1, description.polygraphy_implies);
      }
      return;
    }
    is_known = is_known || (!description.example.empty() && words.front() == group_of(description));
  }
  refuse_polygraphy_tool(words);
  if (!is_known) {
    const bool has_subtool =
        (words.front() == "surgeon" || words.front() == "debug") && words.size() > 1;
    throw usage_error(fmt::format("there is no command '{}{}'; see `graftwork --help`",
                                  words.front(), has_subtool ? " " + words[1] : ""));
  }
}

}  // namespace

CommandLine parse_command_line(std::vector<std::string> words, Terminal& terminal) {
  terminal.prints_json = std::ranges::count(words, "--json") != 0;  // For a usage error too.
  translate_spelling(words);
  CommandLine line = {command_named_by(words)};
  // Each flag costs start-up time, so only the command that is named gets its own.
  std::vector<commands::OptionSpec> options;
  if (line.command != nullptr) {
    options = options_of(*line.command, commands::Spelling::Flag);
    take_foreign_words(options, words, line.settings);
    terminal.prints_json = std::ranges::count(words, "--json") != 0;
  }
  std::string asked = words.empty() || words.front().starts_with('-') ? "" : words[0] + " ";

  CLI::App app("Turns a trained model into the one that gets deployed.", "graftwork");
  app.set_version_flag("--version", "graftwork " GRAFTWORK_VERSION);
  app.require_subcommand(1, 1);
  app.footer("`graftwork COMMAND --help` gives a command's flags and an example.");
  for (const Description& command : all_commands()) {
    if (command.example.empty()) {
      continue;
    }
    // As a subcommand, the "data" of `inspect data` would hide a model of that name.
    const std::string group = group_of(command);
    if (group != command.name && find_command(group) != nullptr && &command != line.command) {
      CLI::App* const parent = app.get_subcommand(group);
      parent->description(
          fmt::format("{}; see also `{}`", parent->get_description(), command.name));
      continue;
    }
    CLI::App& subcommand = add_command(app, command);
    subcommand.footer(fmt::format("Example: {}", command.example));
    if (&command == line.command) {
      asked = fmt::format("{} ", command.name);
      commands::add_flags(subcommand, options, line.settings);
      subcommand.add_flag("--json", terminal.prints_json,
                          "Print one JSON document instead of text");
      subcommand.add_flag("-q,--quiet,--silent", terminal.is_quiet, "Print nothing but errors");
      translate_polygraphy_flags(words, [&](const std::string& flag) {
        return subcommand.get_option_no_throw(flag) != nullptr;
      });
    }
  }
  app.get_formatter()->enable_footer_formatting(false);

  try {
    commands::parse_words(app, std::move(words));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::RequiredError& error) {
    const bool lacks_input = std::string_view(error.what()).starts_with("MODEL");
    throw usage_error(fmt::format("{}{}; see `graftwork {}--help`", error.what(),
                                  lacks_input ? ", before any flag that takes a list" : "", asked));
  } catch (const CLI::ParseError& error) {
    throw usage_error(
        fmt::format("{}; see `graftwork {}--help`", single_line(error.what()), asked));
  }
  if (line.command == nullptr) {
    throw usage_error("the command comes first; see `graftwork --help`");
  }
  return line;
}

}  // namespace graftwork::cli
