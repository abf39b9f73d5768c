#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <ranges>
#include <set>

#include "commands/registry.h"
#include "internal/commands/flags.h"

namespace graftwork::commands {
namespace {

// `typed` has the words before the cursor. Where nothing is offered, the shell offers files.
constexpr const char* kCompletionScript = R"(_graftwork() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} typed= flags= choices= place
  for ((place = 1; place < COMP_CWORD; place++)); do typed+="${{COMP_WORDS[place]}} "; done
  case $typed in
{}  esac
  [[ $word == -* ]] && choices=$flags
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}}
complete -o default -F _graftwork graftwork)";

std::string case_for_command(const Description& command) {
  std::vector<std::string> flags = {"--help", "--json", "--quiet"};
  std::string values;
  for (const OptionSpec& option : options_of(command, Spelling::Flag)) {
    if (!option.flag().starts_with('-')) {
      continue;
    }
    flags.push_back(option.flag());
    if (!option.choices.empty()) {
      values += fmt::format("      [[ $typed == *' {} ' ]] && choices='{}'\n", option.flag(),
                            fmt::join(option.choices, " "));
    }
  }
  return fmt::format("    '{} '*)\n{}      flags='{}' ;;\n", command.name, values,
                     fmt::join(flags, " "));
}

std::string completion_script() {
  std::map<std::string, std::set<std::string>> next_words;
  std::string commands;
  // A group's members come before the command of the group's name, whose pattern fits them too.
  for (const Description& command : std::views::reverse(all_commands())) {
    if (command.example.empty()) {
      continue;
    }
    const std::vector<std::string> words = split_words(std::string(command.name));
    next_words[""].insert(words.front());
    if (words.size() > 1 && find_command(words.front()) == nullptr) {
      next_words[words.front() + " "].insert(words.back());
    }
    commands += case_for_command(command);
  }
  std::string groups;
  for (const auto& [typed, words] : next_words) {
    groups += fmt::format("    '{}') choices='{}' ;;\n", typed, fmt::join(words, " "));
  }
  return fmt::format(kCompletionScript, groups + commands);
}

class CompletionCommand final : public Command {
 public:
  Options options() override {
    return {
        option::choice("SHELL", "The shell to complete in", &shell_, {"bash", "zsh"}).required()};
  }

  Outcome run(const Context& /*context*/, const Options& /*given*/) override {
    const std::string script =
        (shell_ == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") +
        completion_script();
    Report report;
    report.document["script"] = script;
    for (const auto line : std::views::split(script, '\n')) {
      report.text.line(std::string(line.begin(), line.end()));
    }
    return {std::move(report)};
  }

 private:
  std::string shell_;
};

}  // namespace

void register_completion(Registry& registry) {
  registry.add<CompletionCommand>(
      {.name = "completion",
       .summary = "Print a script that completes commands and flags in a shell",
       .example = "graftwork completion bash"});
}

}  // namespace graftwork::commands
