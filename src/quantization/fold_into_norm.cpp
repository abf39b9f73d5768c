#include "internal/formats/onnx/schema.h"
#include "internal/tensor/cast.h"
#include "quantization/rewriting.h"

namespace graftwork::quantization {

using namespace rewrite;

namespace {

/// `x` times the factors, by changing constants alone. It is left out if that cannot be done.
Expr with_scaled_constants(const Expr& x, const std::vector<double>& factors, bool may_be_sum) {
  Builder& builder = x.builder();
  const Node* const node = x.value()->producer();
  if (node == nullptr || x.value()->uses().size() != 1 || &node->graph() != &builder.graph() ||
      node->outputs().size() != 1 || names_a_plugin(*node)) {
    return {};
  }
  Exprs inputs = builder.exprs(node->inputs());
  const auto scale = [&](size_t slot) {
    const std::optional<Tensor> known = inputs[slot].constant();
    const bool fits = known && known->element_count() == factors.size() &&
                      !known->shape().empty() && known->shape().back() == std::ssize(factors);
    if (fits) {
      inputs[slot] = builder.constant(scale_tensor(*known, factors, 1),
                                      inputs[slot].value()->name() + "_smoothed");
    }
    return fits;
  };
  bool is_done = false;
  if (node->is("LayerNormalization") || node->is("RMSNormalization")) {
    is_done = scale(1) && (node->input(2) == nullptr || scale(2));
  } else if (node->is("Mul")) {
    is_done = scale(1) || scale(0);
  } else if (node->is("Add") && may_be_sum) {
    const size_t other = inputs[0].constant() ? 1 : 0;
    inputs[other] =
        scale(1 - other) ? with_scaled_constants(inputs[other], factors, false) : Expr();
    is_done = inputs[other].is_given();
  }
  return is_done ? builder.add_copy(*node, inputs).front() : Expr();
}

}  // namespace

Rule fold_into_norm(const std::unordered_set<const Node*>& multiplications) {
  const auto rewrite = [&](const RuleMatch& match) -> RuleResult {
    const std::optional<Tensor> factors =
        multiplications.contains(&match.root()) ? match.input(1).constant() : std::nullopt;
    const Expr result =
        factors ? with_scaled_constants(match.input(0), factors->leading_numbers(SIZE_MAX), true)
                : Expr();
    return result.is_given() ? result : RuleResult();
  };
  return {.name = "fold-into-norm", .pattern = OneOf{"Mul"}, .rewrite = rewrite};
}

}  // namespace graftwork::quantization
