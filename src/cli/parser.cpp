#include "cli/parser.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "internal/base/text.h"
#include "internal/commands/flags.h"

namespace graftwork::cli {
namespace {

using commands::all_commands;
using commands::Description;

// Flags that Polygraphy's versions of our commands have and ours do not.
constexpr std::array kRefusedFlags = {
    "--verbosity",
    "--log-format",
    "--log-file",
    "--fp-to-fp16",
    "--no-save-all-tensors-to-one-file",
    "--model-type",
    "--convert-to",
    "--shape-inference",
    "--do-shape-inference",
    "--no-onnxruntime-shape-inference",
    "--list-unbounded-dds",
    "--display-as",
    "--onnx-outputs",
    "--onnx-exclude-outputs",
    "--num-passes",
    "--num-const-fold-passes",
    "--partitioning",
    "--no-per-pass-shape-inference",
    "--no-shape-inference",
    "--set-unbounded-dds-upper-bound",
    "--data-loader-script",
    "--data-loader-func-name",
    "--int-min",
    "--int-max",
    "--float-min",
    "--float-max",
    "--check-error-stat",
    "--compare",
    "--compare-func",
    "--fail-fast",
    "--postprocess",
    "--trt",
    "--tf",
    "--pluginref",
    "--with-partitioning",
    "--bf16",
    "--precision-constraints",
    "--calibration-cache",
    "--version-compatible",
    "--hardware-compatibility-level",
    "--builder-optimization-level",
    "--tactic-sources",
    "--use-dla",
    "--use-gpu",
    "--trt-outputs",
    "--onnx-flags",
};

Error usage_error(std::string cause) { return {ErrorCode::InvalidArgument, std::move(cause)}; }

void refuse_unimplemented_flags(const std::vector<std::string>& words, const CLI::App& command) {
  for (const std::string& word : words) {
    const std::string flag = word.substr(0, word.find('='));
    if (std::ranges::find(kRefusedFlags, flag) != kRefusedFlags.end() &&
        command.get_option_no_throw(flag) == nullptr) {
      throw usage_error(
          fmt::format("{} is a Polygraphy flag that this command does not have", flag));
    }
  }
}

std::string group_of(const Description& command) {
  return std::string(command.name.substr(0, command.name.find(' ')));
}

bool is_named_by(const Description& command, const std::vector<std::string>& words) {
  return (!words.empty() && command.name == words[0]) ||
         (words.size() > 1 && command.name == words[0] + " " + words[1]);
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
  return words.front() == "inspect" && (words.size() == count || words[count].starts_with('-')) &&
         std::filesystem::exists(words[count - 1], ignored);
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
      words.erase(words.begin() + 1, words.begin() + std::ssize(spelling));
      words.front() = description.name;
      if (!description.polygraphy_implies.empty()) {
        words.emplace(words.begin() + 1, description.polygraphy_implies);
      }
      return;
    }
    is_known = is_known || (!description.example.empty() && words.front() == group_of(description));
  }
  if (!is_known) {
    const bool has_subtool = words.front() == "surgeon" && words.size() > 1;
    throw usage_error(fmt::format("there is no command '{}{}'; see `graftwork --help`",
                                  words.front(), has_subtool ? " " + words[1] : ""));
  }
}

}  // namespace

CommandLine parse_command_line(std::vector<std::string> words, Terminal& terminal) {
  terminal.prints_json = std::ranges::count(words, "--json") != 0;  // For a usage error too.
  translate_spelling(words);
  std::string asked = words.empty() || words.front().starts_with('-') ? "" : words[0] + " ";

  CLI::App app("Turns a trained model into the one that gets deployed.", "graftwork");
  app.set_version_flag("--version", "graftwork " GRAFTWORK_VERSION);
  app.require_subcommand(1, 1);
  app.footer("`graftwork COMMAND --help` gives a command's flags and an example.");
  CommandLine line;
  for (const Description& command : all_commands()) {
    if (command.example.empty()) {
      continue;
    }
    CLI::App& subcommand = add_command(app, command);
    subcommand.footer(fmt::format("Example: {}", command.example));
    // Each flag costs start-up time, so only the command that is named gets its own.
    if (is_named_by(command, words)) {
      line.command = &command;
      asked = fmt::format("{} ", command.name);
      commands::add_flags(subcommand, options_of(command, commands::Spelling::Flag), line.settings);
      subcommand.add_flag("--json", terminal.prints_json,
                          "Print one JSON document instead of text");
      subcommand.add_flag("-q,--quiet,--silent", terminal.is_quiet, "Print nothing but errors");
      refuse_unimplemented_flags(words, subcommand);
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
