#include <nlohmann/json.hpp>

#include "cli/model_io.h"
#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/tensorflow/check.h"

namespace graftwork::cli {
namespace {

class CheckCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"check", "Validate a model or a checkpoint of any size", "graftwork check model.onnx"};
  }

  std::vector<Argument> arguments() override {
    return concatenated(ReadingCommand::arguments(), {console().threads_argument()});
  }

  void run() override {
    std::vector<std::string> warnings;
    if (input_is_checkpoint()) {
      check_checkpoint(open_dense(input()));
    } else if (const Model model = load(); model.dialect == Dialect::TensorFlow) {
      warnings = check_tensorflow(model, console().execution());
    } else {
      check_onnx(model);
    }
    Text text;
    text.line(input() + " is valid");
    console().report({{"input", input()}, {"valid", true}}, text, warnings);
  }

 private:
  bool reads_tensorflow() const override { return true; }
};

}  // namespace

std::unique_ptr<Command> make_check_command(Console& console) {
  return std::make_unique<CheckCommand>(console);
}

}  // namespace graftwork::cli
