#include "internal/commands/command.h"

#include <algorithm>

#include "commands/paths.h"
#include "commands/registry.h"
#include "commands/spelling.h"

namespace graftwork::commands {
namespace {

constexpr uint64_t kMostThreads = 1024;

Options all_options(Command& command, Context& context) {
  Options own = command.options();
  const auto has = [&](std::string_view keyword) {
    return std::ranges::count(own, keyword, &Option::keyword) != 0;
  };
  if (has("data_loader_script") && !has("python")) {
    own.push_back(option::path("--python",
                               "The Python for that script, and for tokenizers (default: python3)",
                               &context.python, PathRole::Searched)
                      .shown_as("PROGRAM"));
  }
  return concatenated(std::move(own),
                      {option::number("--threads", "Threads to use (default: one a core, up to 16)",
                                      &context.threads),
                       option::flag("-v,--verbose", "List every tensor", &context.verbose)});
}

std::vector<OptionSpec> specs_of(const Options& options, Spelling spelling) {
  std::vector<OptionSpec> specs(options.begin(), options.end());
  for (OptionSpec& spec : specs) {
    spec.help = Speller(options, spelling).spell(spec.help);
  }
  return specs;
}

}  // namespace

Execution Context::execution() const {
  return {static_cast<unsigned>(std::min(threads, kMostThreads)), on_progress};
}

const std::vector<Description>& all_commands() {
  static const std::vector<Description> kCommands = [] {
    Registry registry;
    for (const auto add_to : kRegistrars) {
      add_to(registry);
    }
    std::vector<Description> commands = registry.take();
    std::ranges::sort(commands, {}, &Description::name);
    return commands;
  }();
  return kCommands;
}

const Description* find_command(std::string_view name) {
  const auto found = std::ranges::find_if(all_commands(), [&](const Description& command) {
    return to_keyword(command.name) == to_keyword(name);
  });
  return found != all_commands().end() ? &*found : nullptr;
}

std::vector<OptionSpec> options_of(const Description& command, Spelling spelling) {
  Context context;
  return specs_of(all_options(*command.make_command(command), context), spelling);
}

std::vector<OptionSpec> step_options_of(const Description& step, Spelling spelling) {
  return specs_of(PlannedStep(step).options, spelling);
}

Outcome run_command(const Description& command, const Settings& settings, Context context) {
  const std::unique_ptr<Command> instance = command.make_command(command);
  Options options = all_options(*instance, context);
  for (Option& each : options) {
    if (command.makes_model && context.returns_models && each.keyword() == "output") {
      each.is_required = false;
    }
  }
  const Speller speller(options, context.spelling);
  try {
    apply_settings(settings, options, command.name, context.spelling);
    require_separate_paths(options);
    // A command has one Python, whatever it is wanted for.
    if (const auto python = std::ranges::find(options, "python", &Option::keyword);
        python != options.end() && !python->paths.empty()) {
      context.python = python->paths.front();
    }
    Outcome outcome = instance->run(context, options);
    speller.spell(outcome.report);
    outcome.failure = speller.spell(outcome.failure);
    return outcome;
  } catch (const Error& error) {
    throw speller.spell(error);
  }
}

}  // namespace graftwork::commands
