#include "graftwork/target/optimize.h"

#include <fmt/format.h>

#include "commands/partition_settings.h"
#include "commands/registry.h"
#include "commands/target_report.h"

namespace graftwork::commands {
namespace {

class OptimizeStep final : public Step {
 public:
  Options options() override {
    return {target_option("The runtime that the model is for (default: onnxruntime)", &target_),
            table_.provider_option(), table_.operators_option(),
            option::flag("--convert-io",
                         "Also widen inputs and outputs of integer types that TensorRT lacks",
                         &options_.convert_interface)};
  }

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
  }

  Report apply(Model& model, const StepContext& context) override {
    const OptimizeReport result = optimize(model, options_);
    Report report = {.document = {{"target", target_},
                                  {"nodes_before", result.nodes_before},
                                  {"nodes_after", result.nodes_after},
                                  {"rewritten", result.rewritten}},
                     .warnings = result.warnings};
    report.text.line(fmt::format("Optimized {} to {}", count_of(result.nodes_before, "node"),
                                 result.nodes_after));
    std::vector<Text::Row> rows;
    for (const auto& [rule, count] : result.rewritten) {
      rows.push_back({rule, std::to_string(count)});
    }
    report.text.table(rows);
    const std::string left = fmt::format("{} still refuses {}", options_.table.name,
                                         count_of(result.refused.size(), "node"));
    report_refused(result.refused, left + ":", context.row_limit(), report);
    if (!result.refused.empty()) {
      report.warnings.push_back(left + ", by its table");
    }
    return report;
  }

 private:
  std::string target_ = "onnxruntime";
  PartitionSettings table_;
  OptimizeOptions options_;
};

}  // namespace

void register_optimize(Registry& registry) {
  registry.add_step<OptimizeStep>(
      {.name = "optimize",
       .summary = "Fold a model, and rewrite what its target refuses into exact equivalents",
       .example = "graftwork optimize model.onnx -o ready.onnx --target tensorrt --verify"},
      {.keeps_results = true, .needs_load_check = true});
}

}  // namespace graftwork::commands
