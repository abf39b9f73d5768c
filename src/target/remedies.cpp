#include "internal/target/remedies.h"

#include <algorithm>
#include <set>

#include "graftwork/graph/copy.h"
#include "internal/analysis/shapes.h"
#include "internal/runtime/repeats.h"
#include "internal/surgery/quantized.h"

namespace graftwork {

std::string remedy_on_tensorrt(const Node& node, const Inference& facts,
                               const OperatorTable& table) {
  const std::string& type = node.op.type;
  const auto is_foreign_port = [&](const Value* value) {
    const DType dtype = facts.fact(value).type.dtype;
    return is_integer(dtype) && bits_of(dtype) >= 16 && bits_of(dtype) < 64 &&
           !table.dtypes.contains(dtype) && (value->is_input() || is_graph_output(*value));
  };
  if (std::ranges::any_of(node.inputs(), is_foreign_port) ||
      std::ranges::any_of(node.outputs(), is_foreign_port)) {
    return "`graftwork optimize` widens such inputs and outputs, if told to convert them";
  }
  if (is_quantized_operator(node)) {
    return "no form with signed codes and no zero point is equal to it; run `graftwork "
           "dequantize`, "
           "and `graftwork quantize` for this target";
  }
  if (!table.operators.contains(type) && tensorrt_operators().operators.contains(type)) {
    return "plain TensorRT has it; or cut the model before it with `graftwork extract`";
  }
  if (node.op.domain == "com.microsoft.nchwc" || node.op.domain.starts_with("com.ms.internal")) {
    return "start from a model that ONNX Runtime has not laid out for one machine";
  }
  if (!is_default_domain(node.op.domain) && node.op.domain != "com.microsoft" &&
      !node.op.domain.starts_with("ai.onnx")) {
    return "load its plugin's library, or write it with a fallback by `graftwork plugin replace`";
  }
  return "leave it to ONNX Runtime with `graftwork partition`, or cut it off with `graftwork "
         "extract`";
}

RemedyFinder::RemedyFinder(const Model& model, const Inference& facts, const OperatorTable& table,
                           const RuntimeOptions& runtime)
    : facts_(&facts), table_(&table) {
  Model optimized = copy_model(model);
  std::set<std::string> refused;
  try {
    const OptimizeOptions options = {
        .target = Target::TensorRt, .table = table, .runtime = {runtime.library}};
    for (const RefusedNode& each : optimize(optimized, options).refused) {
      refused.insert(each.node);
    }
  } catch (const Error&) {
    optimized = copy_model(model);  // It mends nothing here.
  }
  const std::unique_ptr<Inference> after = infer_shapes(optimized);
  for (const Node& node : optimized.graph->nodes()) {
    const bool is_refused = refused.contains(describe(node));
    for (const Value* const output : node.outputs()) {
      if (output != nullptr) {
        forms_[output->name()] = is_refused ? "" : form_of(node, *after);
      }
    }
  }
}

std::string RemedyFinder::remedy_for(const Node& node) const {
  const std::string own = form_of(node, *facts_);
  const auto stays = [&](const Value* output) {
    const auto found = output != nullptr ? forms_.find(output->name()) : forms_.end();
    return found != forms_.end() && (found->second.empty() || found->second == own);
  };
  return std::ranges::any_of(node.outputs(), stays) ? remedy_on_tensorrt(node, *facts_, *table_)
                                                    : std::string(kOptimizeMendsIt);
}

}  // namespace graftwork
