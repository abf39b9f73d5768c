#include "graftwork/target/optimize.h"

#include <algorithm>

#include "internal/analysis/shapes.h"
#include "internal/target/functions.h"
#include "internal/target/remedies.h"
#include "target/lowering/lowering.h"

namespace graftwork {
namespace {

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

}  // namespace

OptimizeReport optimize(Model& model, const OptimizeOptions& options) {
  try {
    OptimizeReport report = {.nodes_before = count_nodes(graphs_within(*model.graph))};
    const bool is_for_tensorrt = options.target == Target::TensorRt;
    sort_nodes(model);
    if (is_for_tensorrt) {
      report.rewritten = {
          {"resolve-function", resolve_functions(model, report.warnings)},
          {"widen-interface",
           options.convert_interface ? lowering::widen_interface(model, options.table) : 0}};
      std::erase_if(report.rewritten, [](const auto& entry) { return entry.second == 0; });
    }
    std::ranges::move(lowering::fold_as_asked(model, options).warnings,
                      std::back_inserter(report.warnings));
    if (is_for_tensorrt) {
      report.rewritten.merge(lowering::lower_for_tensorrt(model, options));
      report.refused = list_refused(model, options.table);
    }
    report.nodes_after = count_nodes(graphs_within(*model.graph));
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
