#include <nlohmann/json.hpp>

#include "cli/running.h"
#include "graftwork/formats/onnx/check.h"

namespace graftwork::cli {
namespace {

class CheckCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"check", "Validate a model or a checkpoint of any size", "graftwork check model.onnx"};
  }

  void run() override {
    if (input_is_checkpoint()) {
      check_checkpoint(open_dense(input()));
    } else {
      check_onnx(load());
    }
    Text text;
    text.line(input() + " is valid");
    console().report({{"input", input()}, {"valid", true}}, text);
  }
};

class ConvertCommand final : public VerifiedCommand {
 public:
  using VerifiedCommand::VerifiedCommand;

  Description describe() const override {
    return {"convert", "Save a model again, inline or with external data",
            "graftwork convert model.onnx -o out/model.onnx --save-external-data"};
  }

 private:
  void change(Model& /*model*/, Report& /*output*/) override {}
};

}  // namespace

std::unique_ptr<Command> make_check_command(Console& console) {
  return std::make_unique<CheckCommand>(console);
}

std::unique_ptr<Command> make_convert_command(Console& console) {
  return std::make_unique<ConvertCommand>(console);
}

}  // namespace graftwork::cli
