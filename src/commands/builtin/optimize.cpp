#include "graftwork/target/optimize.h"

#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/options/constants.h"
#include "commands/partition_settings.h"
#include "commands/registry.h"
#include "commands/target_report.h"
#include "graftwork/surgery/constant_inputs.h"

namespace graftwork::commands {
namespace {

void explain(const OptimizeReport& result, Report& report) {
  std::vector<Text::Row> rows;
  for (const auto& [rule, count] : result.rewritten) {
    const auto first = result.first_nodes.find(rule);
    rows.push_back({rule, std::to_string(count),
                    first != result.first_nodes.end() ? "first at " + first->second : ""});
  }
  report.document["first_nodes"] = result.first_nodes;
  report.text.table(rows);
}

class OptimizeStep final : public Step {
 public:
  Options options() override {
    return {target_option("The runtime that the model is for (default: onnxruntime)", &target_),
            table_.provider_option(),
            table_.operators_option(),
            option::flag("--convert-io",
                         "Also widen inputs and outputs of integer types that TensorRT lacks",
                         &options_.convert_interface),
            option::number("--opset",
                           "The result's opset (default: the oldest that has the fused operators)",
                           &opset_),
            option::flag("--explain", "List the rules that fired", &explains_),
            option::names("--skip", "Rules to leave out", &skipped_).shown_as("RULE"),
            option::shapes("--override-input-shapes",
                           "New shapes for inputs; a word or -1 is a free size",
                           &options_.input_shapes),
            option::constant_inputs(&constant_inputs_)};
  }

  bool uses_inputs() const override { return !options_.input_shapes.empty(); }

  void prepare(const StepContext& context) override {
    options_.target = to_target(target_);
    if (options_.target != Target::TensorRt &&
        (!table_.provider.empty() || !table_.tables.empty() || options_.convert_interface)) {
      throw misuse(
          "the option `provider`, the option `operators` and the option `convert_io` need the "
          "option `target=tensorrt`");
    }
    options_.table = table_.load().table;
    options_.runtime = context.runtime;
    options_.execution = context.execution();
    if (opset_) {
      options_.opset = static_cast<int64_t>(std::min<uint64_t>(*opset_, INT64_MAX));
    }
    options_.skip = {skipped_.begin(), skipped_.end()};
    options_.constant_inputs = constant_inputs_.load();
    options_.inputs = context.inputs;
    check_optimize_options(options_);
  }

  Report apply(Model& model, const StepContext& context) override {
    const OptimizeReport result = optimize(model, options_);
    Report report = {.document = {{"target", target_},
                                  {"nodes_before", result.nodes_before},
                                  {"nodes_after", result.nodes_after},
                                  {"opset_before", result.opset_before},
                                  {"opset", result.opset_after},
                                  {"rewritten", result.rewritten}},
                     .warnings = result.warnings};
    report.text.line(fmt::format("Optimized {} to {}", count_of(result.nodes_before, "node"),
                                 result.nodes_after));
    if (result.opset_after != result.opset_before) {
      report.text.line(
          fmt::format("The opset is now {}, and was {}", result.opset_after, result.opset_before));
    }
    if (explains_) {
      explain(result, report);
    }
    report_freed_batch(result.freed_batch, report);
    fed_ = result.constant_inputs;
    report_constant_inputs(fed_, model, report);
    const std::string left = fmt::format("{} still refuses {}", options_.table.name,
                                         count_of(result.refused.size(), "node"));
    report_refused(result.refused, left + ":", context.row_limit(), report);
    if (!result.refused.empty()) {
      report.warnings.push_back(left + ", by its table");
    }
    return report;
  }

  VerifyReport verify(const Model& original, const Model& result,
                      const VerifyOptions& options) const override {
    return verify_constant_inputs(original, result, fed_, options);
  }

 private:
  std::optional<uint64_t> opset_;
  bool explains_ = false;
  Names skipped_;
  Constants constant_inputs_;
  TensorMap fed_;
  std::string target_ = "onnxruntime";
  PartitionSettings table_;
  OptimizeOptions options_;
};

}  // namespace

void register_optimize(Registry& registry) {
  registry.add_step<OptimizeStep>(
      {.name = "optimize",
       .summary = "Fold, clean up and fuse a model, and rewrite what its target refuses",
       .example = "graftwork optimize model.onnx -o ready.onnx --explain --verify"},
      {.keeps_results = true, .needs_load_check = true});
}

}  // namespace graftwork::commands
