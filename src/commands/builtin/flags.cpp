#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "commands/registry.h"

namespace graftwork::commands {
namespace {

// A flag that this many commands have, with the same meaning, is described once.
constexpr int kCommandsThatShare = 4;

std::string table_row_for(const OptionSpec& option) {
  const bool has_value = option.arity != Arity::None && option.names.starts_with('-');
  const auto cell = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"|", "\\|"}, {"*", "\\*"}});
  };
  return fmt::format("| `{}{}` | {}{} |", absl::StrReplaceAll(option.names, {{",", ", "}}),
                     has_value ? " " + absl::StrReplaceAll(option.value_name, {{"|", "\\|"}}) : "",
                     cell(option.help), option.is_required ? " (required)" : "");
}

void add_flag_table(const std::vector<std::string>& rows, Report& report) {
  if (rows.empty()) {
    return;
  }
  for (const char* const line : {"", "| Flag | Meaning |", "|---|---|"}) {
    report.text.line(line);
  }
  for (const std::string& row : rows) {
    report.text.line(row);
  }
}

class FlagsCommand final : public Command {
 public:
  Options options() override { return {}; }

  Outcome run(const Context& /*context*/, const Options& /*given*/) override {
    std::vector<std::pair<const Description*, std::vector<OptionSpec>>> commands;
    std::map<std::pair<std::string, std::string>, int> uses;
    for (const Description& command : all_commands()) {
      if (!command.example.empty()) {
        for (const OptionSpec& option :
             commands.emplace_back(&command, options_of(command, Spelling::Flag)).second) {
          uses[{option.flag(), table_row_for(option)}] += option.names.starts_with('-') ? 1 : 0;
        }
      }
    }
    Report report;
    const auto paragraph = [&](const std::string& text) {
      report.text.line();
      report.text.line(text);
    };
    report.text.line("# Flags");
    paragraph(
        "`graftwork flags` prints this page. [Commands](commands.md) has the flags for output.");
    for (const auto& [command, options] : commands) {
      std::vector<std::string> own;
      std::vector<std::string> shared;
      for (const OptionSpec& option : options) {
        report.document["commands"][command->name][option.flag()] = option.help;
        if (uses.at({option.flag(), table_row_for(option)}) < kCommandsThatShare) {
          own.push_back(table_row_for(option));
        } else {
          shared.push_back(option.flag());
        }
      }
      paragraph(fmt::format("## {}", command->name));
      paragraph(fmt::format("{}.", command->summary));
      add_flag_table(own, report);
      paragraph(fmt::format("[Shared flags](#shared-flags): `{}`.", fmt::join(shared, "`, `")));
    }
    std::vector<std::string> shared;
    for (const auto& [flag, count] : uses) {
      if (count >= kCommandsThatShare) {
        shared.push_back(flag.second);
      }
    }
    paragraph("## Shared flags");
    add_flag_table(shared, report);
    return {std::move(report)};
  }
};

}  // namespace

void register_flags(Registry& registry) {
  registry.add<FlagsCommand>({.name = "flags",
                              .summary = "List the flags of every command",
                              .example = "graftwork flags"});
}

}  // namespace graftwork::commands
