#include "graftwork/formats/onnx/check.h"

#include "commands/input.h"
#include "commands/partition_settings.h"
#include "commands/registry.h"
#include "commands/run_settings.h"
#include "commands/target_report.h"
#include "commands/tensorrt_settings.h"
#include "graftwork/engine/check.h"
#include "graftwork/formats/tensorflow/check.h"
#include "graftwork/sparse/dense_view.h"

namespace graftwork::commands {
namespace {

class CheckCommand final : public Command {
 public:
  Options options() override {
    return concatenated(
        input_.options(),
        {target_option("List the nodes that this runtime would refuse, instead", &target_),
         input_.float16_option()},
        runs_.runtime_options(), tensorrt_options());
  }

  Outcome run(const Context& context, const Options& given) override {
    if (target_ != "tensorrt") {
      refuse_given(given, tensorrt_options(), "needs the option `target=tensorrt`");
    }
    if (!target_.empty()) {
      return check_for_target(context);
    }
    refuse_given(given, concatenated(runs_.runtime_options(), {input_.float16_option()}),
                 "needs the option `target`");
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
  Options tensorrt_options() {
    return concatenated(tensorrt_.runtime_options(), tensorrt_.profile_options(),
                        Options{tensorrt_.compute_capability_option(), table_.operators_option()});
  }

  Outcome check_for_target(const Context& context) {
    TargetCheckOptions options = {to_target(target_),
                                  tensorrt_.building(runs_.runtime(context), context)};
    const RuntimeOptions& runtime = options.building.runtime;
    options.requires_runtime = options.target == Target::TensorRt
                                   ? tensorrt_.names_a_runtime()
                                   : !runtime.library.empty() || !runtime.providers.empty();
    if (!table_.tables.empty()) {
      table_.provider = tensorrt_.provider;
      options.building.table = table_.load().table;
    }
    Outcome outcome = {input_.start_report()};
    Report& report = outcome.report;
    Model model = input_.load_as_onnx(report);
    input_.cast_if_asked(model, context, report);
    const TargetCheckReport result = check_target(model, options);
    report.document.update({{"target", target_},
                            {"judge", result.judge},
                            {"method", result.method},
                            {"supported", result.refused.empty()}});
    const std::string judge = fmt::format("The {} of {}", result.method, result.judge);
    const std::string count = count_of(result.refused.size(), "node");
    report_refused(result.refused, fmt::format("{} refuses {}:", judge, count), context.row_limit(),
                   report);
    if (result.refused.empty()) {
      report.text.line(fmt::format("{} takes {}", judge, input_.source.name()));
    } else {
      outcome.failure = fmt::format("{}: {} refuses {}", input_.source.name(), result.judge, count);
    }
    report.warn(result.warnings);
    return outcome;
  }

  ModelInput input_;
  std::string target_;
  RunSettings runs_;
  TensorRtSettings tensorrt_;
  PartitionSettings table_;
};

}  // namespace

void register_check(Registry& registry) {
  registry.add<CheckCommand>(
      {.name = "check",
       .summary = "Validate a model or a checkpoint of any size, or ask a runtime about its nodes",
       .example = "graftwork check model.onnx --target tensorrt",
       .polygraphy_spelling = "inspect capability",
       .polygraphy_implies = "--target=tensorrt",
       .python_note = "It raises if that is not valid, or if a node is refused."});
}

}  // namespace graftwork::commands
