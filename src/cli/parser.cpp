#include "cli/parser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "cli/terminal.h"
#include "internal/base/text.h"

namespace graftwork::cli {
namespace {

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
};

// CLI11 would take a word such as "[0,1]" for a list of values. It sees them behind this mark.
constexpr char kLiteralMark = '\x01';

std::string unmarked(const std::string& word) {
  return word.starts_with(kLiteralMark) ? word.substr(1) : word;
}

void mark_bracketed_values(std::vector<std::string>& words) {
  for (std::string& word : words) {
    const size_t value = word.starts_with("--") ? word.find('=') + 1 : 0;
    if (word[value] == '[') {
      word.insert(value, 1, kLiteralMark);
    }
  }
}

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
  return command.name.substr(0, command.name.find(' '));
}

bool is_named_by(const Description& command, const std::vector<std::string>& words) {
  return (!words.empty() && command.name == words[0]) ||
         (words.size() > 1 && command.name == words[0] + " " + words[1]);
}

CLI::App& add_command(CLI::App& app, const Description& command) {
  const std::string group = group_of(command);
  if (group == command.name) {
    return *app.add_subcommand(command.name, command.summary);
  }
  const std::string name = command.name.substr(group.size() + 1);
  CLI::App* parent = app.get_subcommand_no_throw(group);
  if (parent == nullptr) {
    parent = app.add_subcommand(group, "A group of commands: " + name)->require_subcommand(1, 1);
  } else {
    parent->description(parent->get_description() + ", " + name);
  }
  return *parent->add_subcommand(name, command.summary);
}

/// Whether the last of the first `count` words is a file, as in `inspect model` for a folder
/// "model".
bool ends_with_the_input(const std::vector<std::string>& words, size_t count) {
  std::error_code ignored;
  return words.front() == "inspect" && (words.size() == count || words[count].starts_with('-')) &&
         std::filesystem::exists(words[count - 1], ignored);
}

/// Replaces a leading "surgeon prune" and the like with our own name for the command.
void translate_spelling(std::vector<std::string>& words, const CommandList& commands) {
  bool is_known = words.empty() || words.front().starts_with('-');
  for (const auto& command : commands) {
    const Description description = command->describe();
    const std::vector<std::string>& spelling = description.polygraphy_spelling;
    if (!spelling.empty() && words.size() >= spelling.size() &&
        std::equal(spelling.begin(), spelling.end(), words.begin()) &&
        !ends_with_the_input(words, spelling.size())) {
      words.erase(words.begin() + 1, words.begin() + std::ssize(spelling));
      words.front() = description.name;
      return;
    }
    is_known = is_known || words.front() == group_of(description);
  }
  if (!is_known) {
    const bool has_subtool = words.front() == "surgeon" && words.size() > 1;
    throw usage_error(fmt::format("there is no command '{}{}'; see `graftwork --help`",
                                  words.front(), has_subtool ? " " + words[1] : ""));
  }
}

struct OptionAdder {
  CLI::App* app;
  const Argument* argument;

  CLI::Option* operator()(bool* flag) const {
    return app->add_flag(argument->names, *flag, argument->help);
  }

  /// CLI11's own conversion would read "010" as octal.
  CLI::Option* operator()(uint64_t* number) const {
    const auto store = [number, names = argument->names](const std::string& text) {
      const std::optional<uint64_t> parsed = to_number<uint64_t>(text);
      if (!parsed) {
        throw usage_error(fmt::format("{} takes a whole number from 0 up, not '{}'", names, text));
      }
      *number = *parsed;
    };
    return app->add_option_function<std::string>(argument->names, store, argument->help);
  }

  CLI::Option* operator()(std::string* text) const {
    // An unset variable in a script must not pass for a flag that was left out.
    const auto store = [text, names = argument->names](const std::string& value) {
      if (value.empty() && names != "--domain") {
        throw usage_error(names + " is empty");
      }
      *text = value;
    };
    return app->add_option_function<std::string>(argument->names, store, argument->help);
  }

  CLI::Option* operator()(std::optional<std::string>* text) const {
    const auto store = [text](const CLI::results_t& values) {
      *text = values.empty() ? "" : values.front();
      return true;
    };
    return app->add_option(argument->names, store, argument->help)->expected(0, 1);
  }

  CLI::Option* operator()(std::vector<std::string>* list) const {
    return app->add_option(argument->names, *list, argument->help);
  }
};

void add_arguments(CLI::App& app, const std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    CLI::Option* const option = std::visit(OptionAdder{&app, &argument}, argument.target);
    option->required(argument.required)->type_name(argument.value_name)->transform(unmarked);
    if (!argument.choices.empty()) {
      option->check(CLI::IsMember(argument.choices).description(""));
      option->type_name(fmt::format("{{{}}}", fmt::join(argument.choices, ",")));
    }
  }
}

}  // namespace

Command* parse_command_line(std::vector<std::string> words, const CommandList& commands,
                            Terminal& console) {
  if (std::ranges::find(words, "--json") != words.end()) {
    console.use_json();  // So that a usage error is JSON too.
  }
  translate_spelling(words, commands);
  mark_bracketed_values(words);
  std::string asked = words.empty() || words.front().starts_with('-') ? "" : words[0] + " ";

  CLI::App app("Turns a trained model into the one that gets deployed.", "graftwork");
  app.set_version_flag("--version", "graftwork " GRAFTWORK_VERSION);
  app.require_subcommand(1, 1);
  app.footer("`graftwork COMMAND --help` gives a command's flags and an example.");
  Command* chosen = nullptr;
  for (const auto& command : commands) {
    const Description description = command->describe();
    CLI::App& subcommand = add_command(app, description);
    subcommand.footer("Example: " + description.example);
    subcommand.callback([&chosen, &command] { chosen = command.get(); });
    // Each flag costs start-up time, so only the command that is named gets its own.
    if (is_named_by(description, words)) {
      asked = description.name + " ";
      add_arguments(subcommand, command->arguments());
      add_arguments(subcommand, console.arguments());
      refuse_unimplemented_flags(words, subcommand);
    }
  }
  app.get_formatter()->enable_footer_formatting(false);

  try {
    std::ranges::reverse(words);  // CLI11 takes them from the back.
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::RequiredError& error) {
    const bool lacks_input = std::string_view(error.what()).starts_with("MODEL");
    throw usage_error(fmt::format("{}{}; see `graftwork {}--help`", error.what(),
                                  lacks_input ? ", before any flag that takes a list" : "", asked));
  } catch (const CLI::ParseError& error) {
    throw usage_error(
        fmt::format("{}; see `graftwork {}--help`", single_line(error.what()), asked));
  }
  return chosen;
}

}  // namespace graftwork::cli
