#include "graftwork/formats/onnx/check.h"
#include "commands/input.h"
#include "commands/registry.h"
#include "graftwork/formats/tensorflow/check.h"
#include "graftwork/sparse/dense_view.h"

namespace graftwork::commands {
namespace {

class CheckCommand final : public Command {
 public:
  Options options() override { return input_.options(); }

  Outcome run(const Context& context, const Options& /*given*/) override {
    Report report = input_.start_report();
    if (input_.is_checkpoint()) {
      check_checkpoint(open_dense(input_.source.path), context.execution());
    } else if (const Model model = input_.load(); model.dialect == Dialect::TensorFlow) {
      report.warnings = check_tensorflow(model, context.execution());
    } else {
      check_onnx(model);
    }
    report.document["valid"] = true;
    report.text.line(input_.source.name() + " is valid");
    return {std::move(report)};
  }

 private:
  ModelInput input_;
};

}  // namespace

void register_check(Registry& registry) {
  registry.add<CheckCommand>({.name = "check",
                              .summary = "Validate a model or a checkpoint of any size",
                              .example = "graftwork check model.onnx",
                              .python_note = "It raises if that is not valid."});
}

}  // namespace graftwork::commands
