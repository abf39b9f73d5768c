#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "commands/builtin.h"
#include "commands/options/types.h"
#include "internal/base/text.h"
#include "internal/commands/step.h"

// What a file in builtin/ needs. Its function `register_FILE` adds its commands.
namespace graftwork::commands {

/// The command that loads its input, applies that one step, verifies and saves.
std::unique_ptr<Command> make_step_command(const Description& step);

class Registry {
 public:
  /// `arguments` are for the constructor.
  template <typename CommandType, typename... Arguments>
  void add(Description description, Arguments... arguments) {
    description.make_command = [=](const Description& /*self*/) {
      return std::make_unique<CommandType>(arguments...);
    };
    commands_.push_back(std::move(description));
  }

  /// It becomes a command, and a step that pipelines can have.
  template <typename StepType, typename... Arguments>
  void add_step(Description description, const StepTraits& traits, Arguments... arguments) {
    description.make_command = make_step_command;
    description.make_step = [=] { return std::make_unique<StepType>(arguments...); };
    description.makes_model = traits.takes_models;
    description.traits = traits;
    commands_.push_back(std::move(description));
  }

  std::vector<Description> take() { return std::move(commands_); }

 private:
  std::vector<Description> commands_;
};

}  // namespace graftwork::commands
