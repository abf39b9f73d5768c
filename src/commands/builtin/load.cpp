#include "commands/input.h"
#include "commands/registry.h"

namespace graftwork::commands {
namespace {

class LoadCommand final : public Command {
 public:
  Options options() override {
    Options all = input_.options();
    all.front().python_type = "StrPath";
    return all;
  }

  Outcome run(const Context& /*context*/, const Options& /*given*/) override {
    if (input_.is_checkpoint()) {
      throw Error(ErrorCode::Unsupported, "is a checkpoint and has no graph; use load_state_dict",
                  input_.source.path);
    }
    return {.report = input_.start_report(), .model = input_.load()};
  }

 private:
  ModelInput input_;
};

}  // namespace

void register_load(Registry& registry) {
  registry.add<LoadCommand>({.name = "load",
                             .summary = "Read the structure of an ONNX, TensorFlow or Keras model",
                             .python_note = "The weights stay in their files."});
}

}  // namespace graftwork::commands
