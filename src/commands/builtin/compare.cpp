#include <fmt/format.h>

#include "commands/graph_edits.h"
#include "commands/input.h"
#include "commands/language_runs.h"
#include "commands/registry.h"
#include "commands/tensorrt_settings.h"
#include "commands/verdicts.h"
#include "graftwork/engine/native.h"
#include "graftwork/runtime/compare.h"
#include "internal/formats/detect.h"

namespace graftwork::commands {
namespace {

class CompareCommand final : public Command {
 public:
  Options options() override {
    const Options own = {
        option::model("MODEL", "The model that gives the expected results", &input_.source),
        option::model("OTHER", "The model to test", &other_),
        option::flag("--layerwise",
                     "Compare inner tensors too, and name each node that is at fault",
                     &options_.layerwise),
        option::path("--text", "Compare two language models on this text or JSON Lines file",
                     &text_, PathRole::Read),
        graph_.inputs_option()};
    return concatenated(own, cutting_.options(), input_.tensorflow_options(),
                        runs_.runtime_options(), runs_.input_options(), runs_.tensorflow_options(),
                        graph_.output_options(), tensorrt_.runtime_options());
  }

  Outcome run(const Context& context, const Options& given) override {
    if (!text_.empty()) {
      allow_only(given, {"other", "text", "sequence_length", "max_sequences"},
                 "does not go with the option `text`");
      return {
          compare_text(input_.source, other_, text_, cutting_, runs_.runtime(context), context)};
    }
    refuse_given(given, cutting_.options(), "needs the option `text`");
    options_.runtime = tensorrt_.with_tensorrt(runs_.runtime(context), context);
    options_.inputs = runs_.inputs(context);
    options_.tolerances = runs_.tolerances();
    options_.outputs = graph_.outputs;
    options_.exclude_outputs = graph_.excluded;
    const bool has_engine = is_engine_file(input_.source.path) || is_engine_file(other_.path);
    if (!has_engine) {
      refuse_given(
          given,
          runs_.has_script() ? tensorrt_.options_for_tensorrt_alone() : tensorrt_.runtime_options(),
          "is for a TensorRT engine");
    } else if (options_.layerwise) {
      throw misuse("the option `layerwise` cannot look inside an engine");
    }
    Model expected = is_engine_file(input_.source.path) ? open(input_.source.path, context)
                                                        : input_.load_any_version();
    Model actual = is_engine_file(other_.path) ? open(other_.path, context)
                                               : input_.load_other(other_, expected);
    graph_.cut(expected);
    if (actual.dialect == Dialect::TensorFlow) {
      graph_.cut(actual);
    }
    const CompareReport result = compare_models(expected, actual, options_);
    const Comparison& comparison = result.comparison;

    Outcome outcome = {input_.start_report()};
    auto& [document, text, warnings] = outcome.report;
    document.update(
        {{"other", other_.to_json()}, {"runs", result.runs}, {"matches", comparison.matches()}});
    document["tensors"] = report_comparison(comparison, context.row_limit(), text);
    document["first_divergences"] = Json::array();
    std::vector<Text::Row> rows;
    for (const auto& [tensor, node, mismatch] : result.divergences) {
      document["first_divergences"].push_back(
          {{"name", tensor}, {"node", node}, {"mismatch", mismatch}});
      rows.push_back({tensor, "from " + node, mismatch});
    }
    text.section("The models diverge at:", rows, context.row_limit());
    const std::string& overflow = result.overflowing_node;
    document["first_overflow"] = overflow.empty() ? Json() : Json(overflow);
    if (comparison.matches()) {
      text.line(fmt::format("The models agree on {} in {}",
                            count_of(comparison.tensors().size(), "tensor"),
                            count_of(result.runs, "run")));
    }
    document["sizes"] = report_sizes(result.sizes, text);
    warnings = result.warnings;
    if (!comparison.matches()) {
      outcome.failure = describe_failure(comparison) +
                        (overflow.empty() ? "" : "; " + overflow + " is the first to overflow");
    }
    return outcome;
  }

 private:
  Model open(const std::string& path, const Context& context) {
    Model engine = open_engine(path, options_.runtime.tensorrt, context.execution());
    options_.inputs = at_optimal_sizes(engine, options_.inputs);
    return engine;
  }

  TensorRtSettings tensorrt_;
  ModelInput input_;
  ModelSource other_;
  std::string text_;
  TextSettings cutting_;
  RunSettings runs_;
  GraphEdits graph_;
  CompareOptions options_;
};

}  // namespace

void register_compare(Registry& registry) {
  registry.add<CompareCommand>(
      {.name = "compare",
       .summary = "Run two models or engines on the same inputs, and fail unless they agree",
       .example = "graftwork compare model.onnx folded.onnx --layerwise --atol 1e-4",
       .python_note = "It does not raise on a mismatch; the report is then false."});
}

}  // namespace graftwork::commands
