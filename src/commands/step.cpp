#include "internal/commands/step.h"

#include <fmt/format.h>

#include "commands/registry.h"
#include "commands/sequence.h"
#include "commands/spelling.h"

namespace graftwork::commands {
namespace {

class StepCommand final : public Command {
 public:
  explicit StepCommand(const Description& step)
      : planned_(step),
        sequence_{ModelInput(step.traits.compiles ? ModelInput::Formats::All
                                                  : ModelInput::Formats::Onnx)} {}

  Options options() override {
    return concatenated(traits().takes_models ? model_options() : checkpoint_options(),
                        planned_.options);
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    std::string& output = sequence_.output.path;
    if (output.empty() && !context.returns_models) {
      output =
          std::filesystem::path(sequence_.input.source.path).parent_path() / traits().usual_output;
    }
    const InputKind kind = input_kind();
    std::vector<PlannedStep> steps = sequence_.input.casting_steps(context.spelling);
    steps.push_back(std::move(planned_));
    return sequence_.run(steps, kind, context).flattened();
  }

 private:
  const StepTraits& traits() const { return planned_.traits(); }

  /// The reader of a kind that the step takes says best what is wrong with any other.
  InputKind input_kind() const {
    if (!traits().takes_models) {
      return InputKind::Checkpoint;
    }
    if (traits().takes_checkpoints && sequence_.input.is_checkpoint()) {
      return InputKind::Checkpoint;
    }
    const InputKind kind = traits().compiles ? kind_of(sequence_.input.source) : InputKind::Onnx;
    return kind == InputKind::Checkpoint ? InputKind::Onnx : kind;
  }

  Options model_options() {
    RunSettings& runs = sequence_.runs;
    Options shared = concatenated(sequence_.input.options(), {sequence_.input.float16_option()},
                                  sequence_.output.options(traits().usual_output));
    if (traits().keeps_results) {
      shared = concatenated(std::move(shared), {runs.verify_option()}, runs.runtime_options(),
                            runs.input_options());
    } else if (traits().runs_model) {
      shared = concatenated(std::move(shared), runs.runtime_options());
    } else if (traits().needs_load_check) {
      shared.push_back(runs.library_option());
    }
    if (traits().needs_load_check) {
      shared.push_back(sequence_.load_check_option());
    }
    if (traits().joins_models) {
      std::ranges::find(shared, "output", &Option::keyword)->help = "Where to save the result";
    }
    if (traits().compiles) {
      std::erase_if(shared, [](const Option& each) { return each.keyword() == "providers"; });
    }
    return shared;
  }

  Options checkpoint_options() {
    Options shared = {
        option::checkpoint("MODEL", "A safetensors file or a Hugging Face folder",
                           &sequence_.input.source),
        option::path("-o,--output", "The file or folder to write; it may be the input",
                     &sequence_.output.path, PathRole::Written)
            .shown_as("PATH")
            .required()};
    if (traits().keeps_results) {
      shared.push_back(option::flag(
          "--verify", "Read the output back, and write nothing unless its values are the input's",
          &sequence_.runs.verifies));
    }
    return shared;
  }

  PlannedStep planned_;
  Sequence sequence_;
};

}  // namespace

std::unique_ptr<Command> make_step_command(const Description& step) {
  return std::make_unique<StepCommand>(step);
}

Report Step::apply(Model& /*model*/, const StepContext& /*context*/) {
  throw Error(ErrorCode::Unsupported, "takes no model");
}

Report Step::apply_to_checkpoint(CheckpointJob& /*job*/, const StepContext& /*context*/) {
  throw Error(ErrorCode::Unsupported, "takes no checkpoint");
}

std::string PlannedStep::label() const {
  return number == 0 ? "" : fmt::format(" (step {}, {})", number, description->name);
}

void PlannedStep::attempt(Spelling spelling, const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error& error) {
    const std::string cause =
        Speller(options, spelling, Speller::Others::Keep).spell(error.cause());
    const Error labelled(error.code(), cause + label(), error.file(), error.subject());
    const bool is_in_recipe =
        !recipe.empty() && error.code() == ErrorCode::InvalidArgument && error.file().empty();
    throw is_in_recipe ? labelled.located(recipe, fmt::format("line {}", line)) : labelled;
  }
}

}  // namespace graftwork::commands
