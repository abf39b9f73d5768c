#include <fmt/format.h>

#include <algorithm>

#include "commands/entries.h"
#include "commands/graph_edits.h"
#include "commands/input.h"
#include "commands/language_runs.h"
#include "commands/paths.h"
#include "commands/registry.h"
#include "commands/tensorrt_settings.h"
#include "commands/verdicts.h"
#include "graftwork/convert/convert.h"
#include "graftwork/engine/native.h"
#include "graftwork/runtime/run.h"
#include "graftwork/surgery/fold.h"
#include "internal/formats/detect.h"

namespace graftwork::commands {
namespace {

Json report_tensors(const char* title, const std::vector<TensorStatistics>& tensors,
                    size_t row_limit, Text& text) {
  Json list = Json::array();
  std::vector<Text::Row> rows;
  for (const auto& [name, dtype, shape, values] : tensors) {
    const bool has_numbers = values.finite != 0;
    list.push_back({{"name", name},
                    {"dtype", name_of(dtype)},
                    {"shape", shape},
                    {"min", has_numbers ? Json(values.min) : Json()},
                    {"max", has_numbers ? Json(values.max) : Json()},
                    {"mean", has_numbers ? Json(values.mean) : Json()},
                    {"nans", values.nans},
                    {"infinities", values.infinities}});
    rows.push_back({name, format_tensor_type(dtype, shape),
                    has_numbers ? fmt::format("{:.6g} to {:.6g}", values.min, values.max) : ""});
    if (values.nans + values.infinities != 0) {
      rows.back().push_back(fmt::format("{} NaN, {} infinite", values.nans, values.infinities));
    }
  }
  text.section(title, rows, row_limit);
  return list;
}

void report_run(const RunReport& result, const char* reference, size_t limit, Report& report) {
  auto& [document, text, warnings] = report;
  const RuntimeInfo& runtime = result.runtime;
  const bool has_providers = !runtime.providers.empty();
  const bool is_tensorrt = runtime.name.starts_with("TensorRT");
  const char* const other = is_tensorrt ? "tensorrt" : "tensorflow";
  document[has_providers ? "onnxruntime" : other] = runtime.version;
  document["providers"] = runtime.providers;
  document["inputs"] = report_tensors("Inputs:", result.inputs, limit, text);
  document["outputs"] = report_tensors("Outputs:", result.outputs, limit, text);
  const auto [fastest, slowest] = std::ranges::minmax(result.seconds);
  document["iterations"] = result.seconds.size();
  document["latency_ms"] = {
      {"median", 1e3 * result.median_seconds()}, {"min", 1e3 * fastest}, {"max", 1e3 * slowest}};
  text.line(fmt::format("Latency: {:.3f} ms, the median of {} ({:.3f} to {:.3f}) on {} {}{}",
                        1e3 * result.median_seconds(), count_of(result.seconds.size(), "run"),
                        1e3 * fastest, 1e3 * slowest, runtime.name, runtime.version,
                        has_providers ? ", " + runtime.providers.front() : ""));
  if (result.comparison) {
    text.line(fmt::format("Against {}:", reference));
    document["matches"] = result.comparison->matches();
    document["tensors"] = report_comparison(*result.comparison, limit, text);
  }
  report.warn(result.warnings);
}

class RunCommand final : public Command {
 public:
  Options options() override {
    Options inputs = runs_.input_options();
    std::ranges::find(inputs, "load_inputs", &Option::keyword)->parameter = "feed";
    const Options own = {
        option::text("--prompt", "Have a language model continue this text, greedily", &prompt_),
        option::number("--max-new-tokens", "How far (default: 64)", &max_new_tokens_),
        option::number("--warm-up", "Runs before the timed ones (default: 0)", &options_.warm_up),
        option::flag("--validate", "Fail if an output holds NaN or infinity", &validates_),
        option::path("--save-inputs,--save-input-data",
                     "As .npz, or as Polygraphy's .json or folder", &inputs_path_,
                     PathRole::Written),
        option::path("--save-outputs,--save-results", "As .npz, or as Polygraphy's .json or folder",
                     &outputs_path_, PathRole::Written),
        option::samples("--load-outputs,--load-results",
                        "Fail unless the outputs match these, by default within 1e-5", &expected_),
        option::flag("--trt", "Build an engine, and run that on TensorRT", &trt_),
        option::path("--save-engine", "Also save that engine", &engine_path_, PathRole::Written),
        option::flag("--twice", "Run it in a second session too, and compare", &twice_),
        option::flag("--onnxrt",
                     "With the option `trt`, compare with ONNX Runtime. Else convert a TensorFlow "
                     "model, and run it there",
                     &onnxrt_),
        option::flag("--tf",
                     "Accepted for Polygraphy's sake; a TensorFlow model runs on TensorFlow",
                     &tensorflow_)};
    return concatenated(input_.options(), {input_.float16_option()}, runs_.runtime_options(),
                        inputs, runs_.tensorflow_options(), own, graph_.all_options(),
                        tensorrt_.runtime_options(), tensorrt_.builder_options());
  }

  Outcome run(const Context& context, const Options& given) override {
    if (!prompt_.empty() || max_new_tokens_) {
      allow_only(given, {"prompt", "max_new_tokens"}, "does not go with the option `prompt`");
      return {
          generate_text(input_.source, prompt_, max_new_tokens_, runs_.runtime(context), context)};
    }
    refuse_conflicts();
    options_.runner.runtime = tensorrt_.with_tensorrt(runs_.runtime(context), context);
    options_.inputs = runs_.inputs(context);
    options_.tolerances = runs_.tolerances();
    options_.expected = expected_.load(load_samples);
    options_.inputs_path = inputs_path_;
    options_.outputs_path = outputs_path_;
    Report report = input_.start_report();
    const RunReport result = is_engine_file(input_.source.path)
                                 ? run_engine_file(context, given)
                                 : run_loaded(load(context, report), context, given, report);
    report_run(result, options_.compares_with_source ? "ONNX Runtime" : "the saved outputs",
               context.row_limit(), report);
    if (!inputs_path_.empty()) {
      report_written("saved_inputs", inputs_path_, report);
    }
    if (!outputs_path_.empty()) {
      report_written("saved_outputs", outputs_path_, report);
    }
    return {.report = std::move(report),
            .failure = find_failure(result),
            .arrays = result.last_outputs};
  }

 private:
  void refuse_conflicts() const {
    const bool is_engine = is_engine_file(input_.source.path);
    if (!engine_path_.empty() && (!trt_ || is_engine)) {
      throw misuse("the option `save_engine` needs a model and the option `trt`");
    }
    require_fitting_extension(engine_path_, ".engine");
    if (twice_ && (trt_ || is_engine || !expected_.empty())) {
      throw misuse("the option `twice` rules out TensorRT and the option `load_outputs`");
    }
  }

  RunReport run_engine_file(const Context& context, const Options& given) {
    refuse_given(given, concatenated(tensorrt_.builder_options(), runs_.runtime_options()),
                 "does not apply to an engine that is built");
    refuse_given(given, {input_.float16_option()}, "does not apply to an engine that is built");
    if (onnxrt_ || tensorflow_) {
      throw misuse("an engine runs only on TensorRT; `graftwork compare` runs it beside its model");
    }
    input_.require_no_options();
    graph_.refuse_tensorflow_options();
    const Model engine =
        open_engine(input_.source.path, options_.runner.runtime.tensorrt, context.execution());
    options_.runner.outputs = graph_.outputs;
    options_.runner.exclude_outputs = graph_.excluded;
    options_.inputs = at_optimal_sizes(engine, options_.inputs);
    return run_model(engine, options_);
  }

  RunReport run_loaded(Model model, const Context& context, const Options& given, Report& report) {
    if (!trt_) {
      const Options finding =
          runs_.has_script() ? tensorrt_.options_for_tensorrt_alone() : tensorrt_.runtime_options();
      refuse_given(given, concatenated(finding, tensorrt_.builder_options()),
                   "needs the option `trt`");
      options_.source = twice_ ? &model : nullptr;
      options_.compares_with_source = twice_;
      return run_model(model, options_);
    }
    if (onnxrt_ && !options_.expected.empty()) {
      throw misuse("the option `load_outputs` and the option `onnxrt` both give expected outputs");
    }
    RunnerOptions& runner = options_.runner;
    if (!runner.outputs.empty() || !runner.exclude_outputs.empty()) {
      fold(model, {.constants = false,
                   .identities = false,
                   .duplicates = false,
                   .affine = false,
                   .outputs = std::exchange(runner.outputs, {}),
                   .exclude_outputs = std::exchange(runner.exclude_outputs, {}),
                   .types = {runner.runtime, options_.inputs}});
    }
    BuildOptions building = tensorrt_.building({}, context);
    building.inputs = options_.inputs;
    building.will_run = true;
    const NativeEngine engine = build_native_engine(model, building);
    report.warn(engine.warnings);
    if (!engine_path_.empty()) {
      save_engine(engine.model, engine_path_, context.execution());
      report_written("saved_engine", engine_path_, report);
    }
    options_.inputs = at_optimal_sizes(engine.model, options_.inputs);
    options_.source = &model;
    options_.compares_with_source = onnxrt_;
    return run_model(engine.model, options_);
  }

  Model load(const Context& context, Report& report) {
    Model model = input_.load();
    if (tensorflow_ && (onnxrt_ || trt_ || model.dialect == Dialect::Onnx)) {
      throw misuse(
          "the option `tf` runs a TensorFlow graph alone; `graftwork compare` runs two models");
    }
    if (model.dialect == Dialect::Onnx) {
      take_inputs_as_shapes(model);
    }
    input_.cast_if_asked(model, context, report);
    graph_.cut(model);
    graph_.freeze_if_asked(model, report);
    graph_.save_if_asked(model, context, report);
    if (model.dialect == Dialect::Onnx) {
      options_.runner.outputs = graph_.outputs;
      options_.runner.exclude_outputs = graph_.excluded;
    } else if (onnxrt_ || trt_) {
      Conversion conversion = convert_tensorflow(model, {.runtime = options_.runner.runtime});
      report.warnings = std::move(conversion.warnings);
      return std::move(conversion.model);
    }
    return model;
  }

  /// Polygraphy's other name for the option `input_shapes`.
  void take_inputs_as_shapes(const Model& model) {
    Shapes shapes;
    for (const auto& [name, type] : graph_.inputs.resolve(model)) {
      if (!type.shape) {
        return;
      }
      shapes[name] = *type.shape;
    }
    options_.inputs.shapes.merge(fixed_shapes(shapes));
    graph_.inputs = {};
  }

  std::string find_failure(const RunReport& result) const {
    for (const auto& [name, dtype, shape, values] : result.outputs) {
      if (validates_ && values.nans + values.infinities != 0) {
        return fmt::format("{}: output '{}' holds {} NaN and {} infinite values",
                           input_.source.name(), name, values.nans, values.infinities);
      }
    }
    return result.comparison && !result.comparison->matches() ? describe_failure(*result.comparison)
                                                              : "";
  }

  ModelInput input_;
  std::string prompt_;
  std::optional<uint64_t> max_new_tokens_;
  RunSettings runs_;
  GraphEdits graph_;
  RunOptions options_;
  std::string inputs_path_;
  std::string outputs_path_;
  Samples expected_;
  bool validates_ = false;
  TensorRtSettings tensorrt_;
  std::string engine_path_;
  bool trt_ = false;
  bool twice_ = false;
  bool onnxrt_ = false;
  bool tensorflow_ = false;
};

}  // namespace

void register_run(Registry& registry) {
  registry.add<RunCommand>(
      {.name = "run",
       .summary = "Run a model on ONNX Runtime, TensorFlow or TensorRT, or run an engine",
       .example = "graftwork run model.onnx --iterations 10 --validate --save-outputs outputs.npz",
       .python_note = "`feed` has arrays by name, and `report.arrays` the outputs."});
}

}  // namespace graftwork::commands
