#include <nlohmann/json.hpp>

#include "cli/model_io.h"
#include "graftwork/formats/onnx/check.h"

namespace graftwork::cli {
namespace {

class CheckCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"check", "Validate a model of any size, with shape inference",
            "graftwork check model.onnx"};
  }

  void run() override {
    check_onnx(load());
    Text text;
    text.line(input() + " is valid");
    console().report({{"input", input()}, {"valid", true}}, text);
  }
};

class ConvertCommand final : public WritingCommand {
 public:
  using WritingCommand::WritingCommand;

  Description describe() const override {
    return {"convert", "Save a model again, inline or with external data",
            "graftwork convert model.onnx -o out/model.onnx --save-external-data"};
  }

 private:
  std::vector<std::string> change(Model& /*model*/, Json& /*document*/, Text& /*text*/) override {
    return {};
  }
};

}  // namespace

std::unique_ptr<Command> make_check_command(Console& console) {
  return std::make_unique<CheckCommand>(console);
}

std::unique_ptr<Command> make_convert_command(Console& console) {
  return std::make_unique<ConvertCommand>(console);
}

}  // namespace graftwork::cli
