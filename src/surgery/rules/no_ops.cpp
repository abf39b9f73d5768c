#include "internal/analysis/shapes.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/rules.h"

namespace graftwork::rules {

using namespace rewrite;

Rule remove_identity() {
  return {.name = "remove-identity",
          .pattern = OneOf{"Identity"},
          .rewrite = [](RuleMatch& match) -> RuleResult { return match.input(0); }};
}

Rule remove_identity_of_constant() {
  return {.name = "remove-identity-of-constant",
          .pattern = OneOf{"Identity"},
          .rewrite = [](RuleMatch& match) -> RuleResult {
            const Expr x = match.input(0);
            return x.is_given() && fixed_tensor(*x.value(), match.model()) ? x : RuleResult();
          }};
}

Rule remove_no_op() {
  return {.name = "remove-no-op",
          .pattern = OneOf{"Cast", "Reshape", "Expand"},
          .rewrite = [](RuleMatch& match) -> RuleResult {
            const Node& node = match.root();
            const ValueType& before = match.fact(node.input(0)).type;
            const ValueType& after = match.fact(node.output(0)).type;
            const bool changes_nothing = before.dtype == after.dtype &&
                                         before.dtype != DType::Undefined &&
                                         (node.is("Cast") || are_equal(before.shape, after.shape));
            return changes_nothing ? match.input(0) : RuleResult();
          }};
}

}  // namespace graftwork::rules
