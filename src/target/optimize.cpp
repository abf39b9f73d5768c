#include "graftwork/target/optimize.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graftwork/graph/copy.h"
#include "graftwork/surgery/opset.h"
#include "internal/analysis/evaluation.h"
#include "internal/analysis/shapes.h"
#include "internal/graph/lookup.h"
#include "internal/target/functions.h"
#include "internal/target/kernels.h"
#include "internal/target/remedies.h"
#include "target/lowering/lowering.h"
#include "target/simplify.h"

namespace graftwork {
namespace {

// TensorRT 10 has LayerNormalization. Later fused operators need one of its last releases.
constexpr int64_t kOpsetOfEveryTensorRt = 17;

constexpr const char* kWidenInterface = "widen-interface";

std::vector<RefusedNode> list_refused(const Model& model, const OperatorTable& table) {
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  Support support(model, *facts, table);
  std::vector<RefusedNode> refused;
  for (const Node& node : model.graph->nodes()) {
    if (std::string reason = support.find_obstacle(node); !reason.empty()) {
      refused.push_back({describe(node), format_operator(node.op), std::move(reason),
                         remedy_on_tensorrt(node, *facts, table)});
    }
  }
  return refused;
}

int64_t opset_of(const Model& model) { return find_opset_version(model.opsets, "").value_or(0); }

/// To the latest of those that the target runs the whole model in. Returns whether there is one.
bool raise_opset(Model& model, const std::set<int64_t>& wanted, Target target) {
  for (const int64_t opset : std::views::reverse(wanted)) {
    if (target == Target::TensorRt ? opset > kOpsetOfEveryTensorRt : loses_a_kernel(model, opset)) {
      continue;
    }
    Model raised = copy_model(model);
    try {
      if (const OpsetReport done = convert_opset(raised, opset);
          done.warnings.empty() && done.inlined_calls == 0) {
        model = std::move(raised);
        return true;
      }
    } catch (const Error&) {
      continue;  // The layers stay spelled out.
    }
  }
  return false;
}

void simplify_in_the_best_opset(Model& model, target::RuleRunner& runner, OptimizeReport& report) {
  const OptimizeOptions& options = runner.options();
  if (options.opset) {
    std::ranges::move(convert_opset(model, *options.opset).warnings,
                      std::back_inserter(report.warnings));
    runner.fold(model);
  }
  const std::set<int64_t> wanted = target::simplify(model, runner);
  if (!options.opset && raise_opset(model, wanted, options.target)) {
    target::simplify(model, runner);
  }
}

/// A runtime's libonnx may not work out the width of an Attention's values, and then takes it for
/// 0.
void declare_attention_widths(Model& model, const Inference& facts) {
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Node& node : graph->nodes()) {
      Value* const values = node.is("Attention") ? node.input(2) : nullptr;
      const ValueType& known = facts.fact(values).type;
      if (known.shape && known.shape->size() == 3 && values->producer() != nullptr) {
        values->type = with_inferred(
            values->type,
            {.dtype = known.dtype,
             .shape = std::vector<Dimension>{{}, {}, {.size = known.shape->back().size}}});
      }
    }
  }
}

/// A size is declared fixed only if it is so whatever the caller feeds. Names bind no runtime, so
/// for those the model is taken at its word that inputs' sizes with one name are equal.
void declare_output_shapes(Model& model, const Inference& facts) {
  std::optional<Evaluation> by_names;
  for (size_t index = 0; index < model.graph->outputs().size(); ++index) {
    const Value* const output = model.graph->outputs()[index];
    ValueType type = declarable(facts.fact(output).type);
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      if (Dimension& size = (*type.shape)[axis]; !size.size && size.symbol.empty()) {
        if (!by_names) {
          by_names.emplace(model,
                           EvaluationOptions{.trusts_names = true, .allows_zero_trip_loops = true});
        }
        const auto named = declarable(by_names->fact(output).type).shape;
        size.symbol = named && axis < named->size() ? (*named)[axis].symbol : "";
      }
    }
    if (type.other.empty()) {
      model.graph->output_type(index) = with_inferred(model.graph->output_type(index), type);
    }
  }
}

}  // namespace

void check_optimize_options(const OptimizeOptions& options) {
  if (options.opset) {
    check_opset(*options.opset);
  }
  if (options.skip.empty()) {
    return;
  }
  std::vector<std::string> rules = {kWidenInterface};
  for (const auto& names : {target::RuleRunner::names_of_folds(),
                            target::names_of_simplifications(), lowering::names_of_lowerings()}) {
    rules.insert(rules.end(), names.begin(), names.end());
  }
  for (const std::string& name : options.skip) {
    if (std::ranges::count(rules, name) == 0) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("there is no rule '{}' to skip{}; the option `explain` lists those "
                              "that fire",
                              name, suggest_names(name, rules)));
    }
  }
}

OptimizeReport optimize(Model& model, const OptimizeOptions& options) {
  check_optimize_options(options);
  try {
    OptimizeReport report = {.nodes_before = count_nodes(all_graphs(model)),
                             .opset_before = opset_of(model)};
    target::RuleRunner runner(options, report);
    const bool is_for_tensorrt = options.target == Target::TensorRt;
    sort_nodes(model);
    if (is_for_tensorrt) {
      runner.count("resolve-function", resolve_functions(model, report.warnings));
      if (options.convert_interface && !runner.skips(kWidenInterface)) {
        runner.count(kWidenInterface, lowering::widen_interface(model, options.table));
      }
    }
    FoldReport folded = runner.fold(model, {.input_shapes = options.input_shapes,
                                            .constant_inputs = options.constant_inputs,
                                            .types = {.inputs = options.inputs}});
    std::ranges::move(folded.warnings, std::back_inserter(report.warnings));
    report.freed_batch = folded.freed_batch;
    report.constant_inputs = std::move(folded.constant_inputs);
    simplify_in_the_best_opset(model, runner, report);
    if (is_for_tensorrt) {
      lowering::lower_for_tensorrt(model, runner);
      report.refused = list_refused(model, options.table);
    }
    const Evaluation facts(model, {.allows_zero_trip_loops = true});
    declare_attention_widths(model, facts);
    declare_output_shapes(model, facts);
    report.nodes_after = count_nodes(all_graphs(model));
    report.opset_after = opset_of(model);
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
