#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/paths.h"
#include "commands/registry.h"
#include "commands/tensorrt_settings.h"
#include "graftwork/engine/native.h"

namespace graftwork::commands {
namespace {

class EngineRefitCommand final : public Command {
 public:
  Options options() override {
    Options weights = weights_.options();
    weights.front() =
        option::model("--weights", "A model like the one that it was built from", &weights_.source);
    // The engine has no role, because the output may replace it.
    const Options own = {
        option::path("ENGINE", "The engine to refit", &engine_, PathRole::None).required(),
        option::path("-o,--output", "Where to save the result (default: over the engine)", &output_,
                     PathRole::Written)};
    return concatenated(own, weights, tensorrt_.runtime_options(),
                        Options{tensorrt_.fp16_option()});
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    const std::string output = output_.empty() ? engine_ : output_;
    require_fitting_extension(output, ".engine");
    Report report = {.document = {{"input", engine_}, {"weights", weights_.source.to_json()}}};
    const NativeEngine result = refit_engine(engine_, weights_.load_as_onnx(report),
                                             tensorrt_.building({}, context, output));
    save_engine(result.model, output, context.execution());
    report.document["refitted_weights"] = result.refitted_weights;
    report.text.line(fmt::format("Refitted {} with {} {}",
                                 count_of(result.refitted_weights, "weight"), result.runtime.name,
                                 result.runtime.version));
    report_written("output", output, result.bytes, report);
    report.warn(result.warnings);
    return {std::move(report)};
  }

 private:
  std::string engine_;
  std::string output_;
  ModelInput weights_;
  TensorRtSettings tensorrt_;
};

}  // namespace

void register_engine_refit(Registry& registry) {
  registry.add<EngineRefitCommand>(
      {.name = "engine refit",
       .summary = "Give a refittable TensorRT engine the weights of a model",
       .example = "graftwork engine refit proxy.engine --weights model.onnx -o model.engine"});
}

}  // namespace graftwork::commands
