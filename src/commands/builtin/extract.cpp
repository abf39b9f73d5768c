#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/registry.h"
#include "commands/run_settings.h"
#include "graftwork/surgery/extract.h"

namespace graftwork::commands {
namespace {

class ExtractStep final : public Step {
 public:
  Options options() override {
    return {
        option::ports("--inputs", "The new inputs (default: the model's); `auto` works a field out",
                      &inputs_),
        option::ports("--outputs", "The new outputs (default: the model's)", &outputs_)
            .shown_as("NAME[:DTYPE]")
            .not_empty(),
        always_run_option(&always_runs_)};
  }

  bool uses_inputs() const override { return true; }

  Report apply(Model& model, const StepContext& context) override {
    const ExtractReport result = extract(model, {inputs_.resolve(model),
                                                 outputs_.resolve(model),
                                                 {context.runtime, context.inputs, always_runs_}});
    Report report = {
        .document = {{"nodes_before", result.nodes_before}, {"nodes_after", result.nodes_after}},
        .warnings = result.warnings};
    report.text.line(
        fmt::format("Kept {} of {}", result.nodes_after, count_of(result.nodes_before, "node")));
    report_interface(model, context.row_limit(), report);
    return report;
  }

 private:
  Ports inputs_;
  Ports outputs_;
  bool always_runs_ = false;
};

}  // namespace

void register_extract(Registry& registry) {
  registry.add_step<ExtractStep>(
      {.name = "extract",
       .summary = "Cut out the part of a model between some tensors",
       .example = "graftwork extract model.onnx -o part.onnx --inputs x:auto:auto --outputs y:auto",
       .polygraphy_spelling = "surgeon extract"},
      {.keeps_results = true, .needs_load_check = true});
}

}  // namespace graftwork::commands
