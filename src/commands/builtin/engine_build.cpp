#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/partition_settings.h"
#include "commands/registry.h"
#include "commands/tensorrt_settings.h"
#include "graftwork/engine/native.h"
#include "internal/formats/detect.h"

namespace graftwork::commands {
namespace {

class EngineBuildStep final : public Step {
 public:
  Options options() override {
    Options runtime = tensorrt_.runtime_options();
    runtime.front() = option::choice(
        "--provider", "Default: tensorrt, or for a native engine the TensorRT that is installed",
        &tensorrt_.provider, {"tensorrt", "tensorrt-rtx", "openvino"});
    const Option cache =
        option::path("--cache",
                     "Compile nothing, and print the options with which ONNX Runtime's first run "
                     "builds into DIR",
                     &cache_, PathRole::Written)
            .shown_as("DIR");
    return concatenated(runtime, tensorrt_.builder_options(), Options{cache}, partition_.options());
  }

  bool uses_inputs() const override { return true; }

  void prepare(const StepContext& context) override {
    options_ = tensorrt_.building(context.runtime, context, context.output);
    if (!partition_.tables.empty()) {
      partition_.provider = options_.provider;
      options_.table = partition_.load().table;
    }
    options_.minimum_segment_size = partition_.minimum_size;
    options_.cache = cache_;
    options_.will_run = context.verifies;
    if (!context.inputs.shapes.empty() || !context.inputs.supplied.empty()) {
      options_.inputs = context.inputs;
    }
    if (options_.inputs && !context.verifies && !names_an_engine(context.output)) {
      throw misuse(
          "the option `input_shapes` needs the option `verify`, or an output that ends in .engine");
    }
  }

  Report apply(Model& model, const StepContext& context) override {
    return names_an_engine(context.output) ? build_native(model, context)
                                           : build_segments(model, context);
  }

  VerifyReport verify(const Model& original, const Model& result,
                      const VerifyOptions& options) const override {
    return verify_engines(original, result, options_, result_, options);
  }

 private:
  Report build_native(Model& model, const StepContext& context) const {
    NativeEngine engine = build_native_engine(model, options_);
    const std::string runtime = engine.runtime.name + " " + engine.runtime.version;
    const std::vector<Profile> profiles = stored_profiles(engine.model);
    Report report = {.document = {{"provider", engine.provider},
                                  {"runtime", runtime},
                                  {"profiles", profiles.size()}},
                     .warnings = std::move(engine.warnings)};
    report.text.line(fmt::format("Built an engine with {}{}", runtime,
                                 profiles.empty() ? "" : ", for " + trtexec_flags(profiles)));
    model = std::move(engine.model);
    report_interface(model, context.row_limit(), report);
    return report;
  }

  Report build_segments(Model& model, const StepContext& context) {
    result_ = build_engines(model, options_);
    Report report = {.document = {{"provider", options_.provider}}};
    auto& [document, text, warnings] = report;
    std::vector<Text::Row> rows;
    document["engines"] = Json::array();
    for (const auto& [node, bytes] : result_.engines) {
      document["engines"].push_back({{"node", node}, {"bytes", bytes}});
      rows.push_back({node, format_bytes(bytes)});
    }
    document["host_nodes"] = result_.host_nodes;
    document["provider_options"] = result_.provider_options;
    if (cache_.empty()) {
      text.line(fmt::format("Made {} with {}, and left {} to the host",
                            count_of(rows.size(), "engine"), options_.provider,
                            count_of(result_.host_nodes, "node")));
      text.table(rows, context.row_limit());
    } else {
      text.line(
          "Made no engine. The first run builds them, given these in the option "
          "`provider_options`:");
      for (const auto& [key, value] : result_.provider_options) {
        text.line(fmt::format("  {}={}", key, value));
      }
    }
    warnings = result_.warnings;
    return report;
  }

  TensorRtSettings tensorrt_;
  BuildOptions options_;
  PartitionSettings partition_;
  std::string cache_;
  BuildReport result_;
};

}  // namespace

void register_engine_build(Registry& registry) {
  registry.add_step<EngineBuildStep>(
      {.name = "engine build",
       .summary = "Build a TensorRT engine, or an ONNX model with engines in it",
       .example = "graftwork engine build model.onnx -o model.engine --fp16 --max-batch-size 8"},
      {.keeps_results = true, .compiles = true});
}

}  // namespace graftwork::commands
