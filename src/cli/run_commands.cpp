#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/running.h"
#include "cli/verdicts.h"
#include "graftwork/convert/convert.h"
#include "graftwork/runtime/compare.h"
#include "graftwork/runtime/run.h"

namespace graftwork::cli {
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

void report_saved(const char* key, const std::string& path, Report& report) {
  if (!path.empty()) {
    report.document[key] = {{"path", path}};
    report.text.line("Wrote " + path);
  }
}

class RunCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"run", "Run a model on ONNX Runtime or TensorFlow, with random or given inputs",
            "graftwork run model.onnx --iterations 10 --validate --save-outputs outputs.npz"};
  }

  std::vector<Argument> arguments() override {
    const std::vector<Argument> own = {
        {"--warm-up", "N", "Runs before the timed ones (default: 0)", &options_.warm_up},
        {"--validate", "", "Fail if an output holds NaN or infinity", &validate_},
        {"--save-inputs,--save-input-data", "FILE", "As .npz, or as Polygraphy's .json",
         &inputs_path_},
        {"--save-outputs,--save-results", "FILE", "As .npz, or as Polygraphy's .json",
         &outputs_path_},
        {"--load-outputs,--load-results", "FILE",
         "Fail unless the outputs match these, by default within 1e-5", &expected_files_},
        {"--onnxrt", "", "Convert a TensorFlow model, and run it on ONNX Runtime as any other is",
         &onnxrt_},
        {"--tf", "", "Accepted for Polygraphy's sake; a TensorFlow model runs on TensorFlow",
         &tensorflow_},
        graph_.inputs_argument(),
        graph_.freeze_argument(),
        graph_.graph_argument(),
        graph_.tensorboard_argument(),
        console().threads_argument()};
    return concatenated(ReadingCommand::arguments(), flags_.arguments(),
                        flags_.tensorflow_arguments(), graph_.output_arguments(), own);
  }

  void run() override {
    options_.runner.runtime = flags_.runtime(console());
    options_.inputs = flags_.inputs(console());
    options_.tolerances = flags_.tolerances();
    options_.expected = load_sample_files(expected_files_, console());
    options_.inputs_path = inputs_path_;
    options_.outputs_path = outputs_path_;
    Report report = {.document = {{"input", input()}}};
    auto& [document, text, warnings] = report;
    const RunReport result = run_model(prepare(report), options_);

    console().keep(result.last_outputs);
    const size_t limit = console().row_limit();
    const RuntimeInfo& runtime = result.runtime;
    const bool has_providers = !runtime.providers.empty();
    document[has_providers ? "onnxruntime" : "tensorflow"] = runtime.version;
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
      text.line("Against the saved outputs:");
      document["matches"] = result.comparison->matches();
      document["tensors"] = report_comparison(*result.comparison, limit, text);
    }
    report_saved("saved_inputs", inputs_path_, report);
    report_saved("saved_outputs", outputs_path_, report);
    console().report(std::move(document), text, concatenated(std::move(warnings), result.warnings));
    judge(result);
  }

 private:
  bool reads_tensorflow() const override { return true; }

  Model prepare(Report& report) {
    Model model = load();
    if (tensorflow_ && (onnxrt_ || model.dialect == Dialect::Onnx)) {
      throw Error(ErrorCode::InvalidArgument,
                  "--tf runs a TensorFlow graph alone; `graftwork compare` runs two models");
    }
    graph_.cut(model);
    graph_.freeze_if_asked(model, report);
    graph_.save_if_asked(model, console(), report);
    if (model.dialect == Dialect::Onnx) {
      options_.runner.outputs = graph_.outputs;
      options_.runner.exclude_outputs = graph_.excluded;
    } else if (onnxrt_) {
      Conversion conversion = convert_tensorflow(model, {.runtime = options_.runner.runtime});
      report.warnings = std::move(conversion.warnings);
      return std::move(conversion.model);
    }
    return model;
  }

  void judge(const RunReport& result) const {
    for (const auto& [name, dtype, shape, values] : result.outputs) {
      if (validate_ && values.nans + values.infinities != 0) {
        console().fail(fmt::format("{}: output '{}' holds {} NaN and {} infinite values", input(),
                                   name, values.nans, values.infinities));
        return;
      }
    }
    if (result.comparison && !result.comparison->matches()) {
      console().fail(describe_failure(*result.comparison));
    }
  }

  RunFlags flags_;
  GraphFlags graph_;
  RunOptions options_;
  std::string inputs_path_;
  std::string outputs_path_;
  Words expected_files_;
  bool validate_ = false;
  bool onnxrt_ = false;
  bool tensorflow_ = false;
};

class CompareCommand final : public Command {
 public:
  explicit CompareCommand(Console& console) : console_(&console), source_(console) {}

  Description describe() const override {
    return {"compare", "Run two models on the same inputs, and fail unless they agree within 1e-5",
            "graftwork compare model.onnx folded.onnx --layerwise --atol 1e-4"};
  }

  std::vector<Argument> arguments() override {
    const std::vector<Argument> own = {
        {"MODEL", "", "The model that gives the expected results", &first_, /*required=*/true},
        {"OTHER", "", "The model to test", &second_, /*required=*/true},
        {"--layerwise", "", "Compare inner tensors too, and name each node that is at fault",
         &options_.layerwise},
        graph_.inputs_argument(),
        console_->threads_argument()};
    return concatenated(own, source_.arguments(), flags_.arguments(), flags_.tensorflow_arguments(),
                        graph_.output_arguments());
  }

  void run() override {
    options_.runtime = flags_.runtime(*console_);
    options_.inputs = flags_.inputs(*console_);
    options_.tolerances = flags_.tolerances();
    options_.outputs = graph_.outputs;
    options_.exclude_outputs = graph_.excluded;
    Model expected = source_.load(first_);
    Model actual = source_.load_other(second_, expected);
    graph_.cut(expected);
    if (actual.dialect == Dialect::TensorFlow) {
      graph_.cut(actual);
    }
    const CompareReport result = compare_models(expected, actual, options_);
    const Comparison& comparison = result.comparison;

    Text text;
    Json document = {{"input", first_},
                     {"other", second_},
                     {"runs", result.runs},
                     {"matches", comparison.matches()}};
    document["tensors"] = report_comparison(comparison, console_->row_limit(), text);
    document["first_divergences"] = Json::array();
    std::vector<Text::Row> rows;
    for (const auto& [tensor, node, mismatch] : result.divergences) {
      document["first_divergences"].push_back(
          {{"name", tensor}, {"node", node}, {"mismatch", mismatch}});
      rows.push_back({tensor, "from " + node, mismatch});
    }
    text.section("The models diverge at:", rows, console_->row_limit());
    const std::string& overflow = result.overflowing_node;
    document["first_overflow"] = overflow.empty() ? Json() : Json(overflow);
    if (comparison.matches()) {
      text.line(fmt::format("The models agree on {} in {}",
                            count_of(comparison.tensors().size(), "tensor"),
                            count_of(result.runs, "run")));
    }
    document["sizes"] = report_sizes(result.sizes, text);
    console_->report(std::move(document), text, result.warnings);
    if (!comparison.matches()) {
      console_->fail(describe_failure(comparison) +
                     (overflow.empty() ? "" : "; " + overflow + " is the first to overflow"));
    }
  }

 private:
  Console* console_;
  std::string first_;
  std::string second_;
  RunFlags flags_;
  SourceFlags source_;
  GraphFlags graph_;
  CompareOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_run_command(Console& console) {
  return std::make_unique<RunCommand>(console);
}

std::unique_ptr<Command> make_compare_command(Console& console) {
  return std::make_unique<CompareCommand>(console);
}

}  // namespace graftwork::cli
