#include "internal/analysis/weights.h"

#include <set>
#include <vector>

#include "analysis/weights/operators.h"

namespace graftwork {
namespace analysis {
namespace {

struct ExponentVisit {
  const Flow* flow;
  bool is_operand;  ///< Of the layer, rather than on the way from the layer to the Exp.
};

void visit_inputs(const Step& step, bool is_operand, std::vector<ExponentVisit>& pending) {
  const OpKind kind = traits_of(step).kind;
  const bool is_layer = kind >= OpKind::Conv && kind <= OpKind::Einsum;
  if (is_operand ? is_view(kind) : is_layer || is_elementwise(kind)) {
    for (const Flow* const input : step.inputs) {
      pending.push_back({input, is_operand || is_layer});
    }
  }
}

}  // namespace
}  // namespace analysis

std::unordered_set<const Constant*> find_exponent_weights(const Model& model) {
  using namespace analysis;
  const Dataflow dataflow(model);
  std::vector<ExponentVisit> pending;
  for (const Step& step : dataflow.steps()) {
    if (step.kind == Step::Kind::Operator && step.node->is("Exp")) {
      pending.push_back({step.input(0), false});
    }
  }
  std::unordered_set<const Constant*> found;
  std::set<std::pair<size_t, bool>> seen;
  while (!pending.empty()) {
    const auto [flow, is_operand] = pending.back();
    pending.pop_back();
    if (flow == nullptr || !seen.emplace(flow->index, is_operand).second) {
      continue;
    }
    if (is_operand && flow->constant != nullptr) {
      found.insert(flow->constant);
    }
    for (const Step* const step : flow->producers) {
      visit_inputs(*step, is_operand, pending);
    }
  }
  return found;
}

}  // namespace graftwork
