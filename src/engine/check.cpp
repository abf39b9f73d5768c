#include "graftwork/engine/check.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/native_builder.h"
#include "engine/prepare.h"
#include "engine/tensorrt_attempt.h"
#include "graftwork/graph/copy.h"
#include "graftwork/runtime/load_check.h"
#include "internal/analysis/shapes.h"
#include "internal/base/text.h"
#include "internal/target/kernels.h"
#include "internal/target/remedies.h"
#include "internal/target/support.h"

namespace graftwork {
namespace {

using namespace engine;

class TargetCheck {
 public:
  TargetCheck(const Model& model, const TargetCheckOptions& options)
      : options_(&options), model_(copy_model(model)) {
    sort_nodes(model_);
  }

  TargetCheckReport run() && {
    if (options_->target == Target::TensorRt) {
      check_for_tensorrt();
    } else {
      check_for_onnxruntime();
    }
    return std::move(report_);
  }

 private:
  /// For a handler that has caught `why`.
  void do_without_runtime(const Error& why, const std::string& table) {
    if (options_->requires_runtime || why.code() == ErrorCode::InvalidArgument) {
      throw;
    }
    report_.judge = table;
    report_.method = "table";
    report_.warnings.push_back("only a table was asked, since " + why.cause());
  }

  /// The table words its reasons better, and speaks for the nodes that the runtime never saw.
  Reasons ask_runtime(const Attempt& attempt, const Inference& facts, const Reasons& by_table) {
    Refusals found = search_refusals(model_, facts, attempt, by_table);
    for (const Node* const node : found.untried) {
      if (by_table.contains(node)) {
        found.nodes.emplace(node, "");
      }
    }
    for (auto& [node, said] : found.nodes) {
      said = by_table.contains(node) ? by_table.at(node) : said;
    }
    if (!found.untried.empty()) {
      report_.warnings.push_back(
          fmt::format("only the table was asked of {} whose inputs have no known type",
                      count_of(found.untried.size(), "node")));
    }
    if (!found.of_the_model.empty()) {
      report_.refused.push_back({.node = "the model", .reason = found.of_the_model});
    }
    return std::move(found.nodes);
  }

  void check_for_onnxruntime() {
    const RuntimeOptions& runtime = options_->building.runtime;
    const std::unique_ptr<Inference> facts = infer_shapes(model_);
    const FunctionTable functions = function_table(model_);
    Reasons reasons;
    for (const Node& node : model_.graph->nodes()) {
      if (std::string gap = find_missing_kernel(node, model_, functions, *facts); !gap.empty()) {
        reasons.emplace(&node, std::move(gap));
      }
    }
    try {
      const RuntimeInfo found = load_runtime(runtime);
      report_.judge = found.name + " " + found.version;
      report_.method = "loader";
    } catch (const Error& error) {
      do_without_runtime(error, "ONNX Runtime's CPU kernels");
    }
    const auto attempt = [&](const Model& part) -> std::vector<Complaint> {
      try {
        load_as_written(part, runtime);
        return {};
      } catch (const Error& error) {
        return {{error.cause(), error.cause()}};
      }
    };
    list(report_.method == "table" ? reasons : ask_runtime(attempt, *facts, reasons),
         [&](const Node& node) { return remedy_on_onnxruntime(node, *facts); });
  }

  static std::string remedy_on_onnxruntime(const Node& node, const Inference& facts) {
    const DType dtype = facts.fact(node.input(0)).type.dtype;
    if (!is_default_domain(node.op.domain)) {
      return "register its custom operator, or give it a fallback with `graftwork plugin replace`";
    }
    return dtype == DType::BFloat16 ? "run it on a GPU, or make it float32 with `graftwork cast`"
                                    : "export it with other types, or try a newer runtime";
  }

  /// The parser takes these without a word, so they are found before the calls are inlined.
  void list_misreadings(const OperatorTable& table) {
    const std::unique_ptr<Inference> facts = infer_shapes(model_);
    const Support support(model_, *facts, table);
    const FunctionTable functions = function_table(model_);
    for (const Node& node : model_.graph->nodes()) {
      if (const std::string fault =
              functions.contains(node.op) ? support.find_misreading(node) : "";
          !fault.empty()) {
        report_.refused.push_back(
            {describe(node), format_operator(node.op), fault, std::string(kOptimizeMendsIt)});
      }
    }
  }

  void check_for_tensorrt() {
    const BuildOptions& building = options_->building;
    std::optional<NativeBuilder> builder;
    std::string provider = building.runtime.tensorrt.provider;
    try {
      const TensorRtProcess& process = builder.emplace(building).process();
      provider = process.provider();
      report_.judge = process.runtime().name + " " + process.runtime().version;
    } catch (const Error& error) {
      do_without_runtime(error, tensorrt_operators(provider).name);
    }
    const OperatorTable table = building.table.value_or(tensorrt_operators(provider));
    list_misreadings(table);
    if (count_stripped(model_) != 0) {
      report_.warnings.emplace_back(
          "the model is stripped; `graftwork engine build` reconstructs it, and TensorRT does not");
    }
    model_ = prepare_for_tensorrt(model_, building, report_.warnings);
    const std::vector<ProfileSpec> ranges = ranges_asked_for(model_, building);

    const std::unique_ptr<Inference> facts = infer_shapes(model_);
    Support support(model_, *facts, table);
    Reasons reasons = support.find_obstacles();
    if (builder) {
      TensorRtAttempt attempt(model_, *builder, ranges);
      Reasons by_table = std::move(reasons);
      reasons = ask_runtime(std::ref(attempt), *facts, by_table);
      if (!attempt.why_not_built().empty()) {
        reasons.merge(by_table);
      }
      for (const Node& node : model_.graph->nodes()) {
        if (std::string fault = support.find_misreading(node); !fault.empty()) {
          reasons.emplace(&node, std::move(fault));
        }
      }
      note_method(attempt.why_not_built());
    }
    if (!reasons.empty()) {
      const RemedyFinder remedies(model_, *facts, table, building.runtime);
      list(reasons, [&](const Node& node) { return remedies.remedy_for(node); });
    }
  }

  void note_method(const std::string& why_not_built) {
    report_.method = why_not_built.empty() ? "builder" : "parser";
    if (!why_not_built.empty()) {
      report_.warnings.push_back("the table speaks for the builder, which was not asked: " +
                                 why_not_built);
    }
  }

  void list(const Reasons& reasons, const std::function<std::string(const Node&)>& remedy) {
    for (const Node& node : model_.graph->nodes()) {
      if (const auto found = reasons.find(&node); found != reasons.end()) {
        report_.refused.push_back(
            {describe(node), format_operator(node.op), found->second, remedy(node)});
      }
    }
  }

  const TargetCheckOptions* options_;
  Model model_;
  TargetCheckReport report_;
};

}  // namespace

TargetCheckReport check_target(const Model& model, const TargetCheckOptions& options) {
  try {
    return TargetCheck(model, options).run();
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
