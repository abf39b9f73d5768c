#include "convert/exact_tails.h"

#include <algorithm>
#include <numbers>
#include <unordered_set>

#include "internal/analysis/shapes.h"
#include "internal/graph/operators.h"
#include "internal/rewrite/rewriter.h"
#include "internal/surgery/queries.h"

namespace graftwork::convert {
namespace {

/// What an error function is applied to, behind any scale.
Expr unscaled(Expr x) {
  using namespace rules;
  while (made_by(x = without_scale(x).x, "Neg") != nullptr ||
         (made_by(x, "Cast") != nullptr && operand(x, 0).is_float())) {
    x = operand(x, 0);
  }
  return x;
}

/// Whether the input meets the result again, as in a GELU, so that its NaN does too.
bool rejoins_its_input(const Expr& erf) {
  constexpr int kLongestWay = 6;
  const Value* const source = unscaled(rules::operand(erf, 0)).value();
  Expr y = rules::only_successor(erf);
  for (int step = 0; step < kLongestWay && y.is_given(); ++step, y = rules::only_successor(y)) {
    const Node& node = *y.value()->producer();
    if (!is_one_of(node, {"Add", "Sub", "Mul", "Div", "Cast"}) || !y.is_float()) {
      break;
    }
    if (std::ranges::any_of(y.builder().exprs(node.inputs()),
                            [&](const Expr& each) { return unscaled(each).value() == source; })) {
      return true;
    }
  }
  return false;
}

/// Whether a small error in the value becomes a large one in a node that reads it, also behind
/// views, limits and an epsilon.
bool is_magnified(const Value& value, int steps_left = 4) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Node& node = *use.node;
    const bool has_constant = std::ranges::any_of(node.inputs(), [](const Value* input) {
      return input != nullptr && input->initializer() != nullptr;
    });
    const bool passes = is_one_of(node, {"Identity", "Cast", "Reshape", "Transpose", "Squeeze",
                                         "Unsqueeze", "Slice", "Gather", "Concat", "Clip"}) ||
                        (has_constant && is_one_of(node, {"Max", "Min", "Add", "Mul"}));
    return is_one_of(node, {"Log", "Div", "Reciprocal", "Sqrt"}) ||
           (passes && steps_left > 0 && is_magnified(*node.output(0), steps_left - 1));
  });
}

Expr exact_erfc(const Expr& x, const Expr& erf) {
  constexpr double kFirstInTail = 1;
  constexpr double kUnderflows = 20;
  const Expr far = as_float64(clip(x, kFirstInTail, kUnderflows));
  return where(x > kFirstInTail, cast(scaled_erfc(far) * op("Exp", {-far * far}), x.dtype()),
               1 - erf);
}

class TailRewriter {
 public:
  RuleResult operator()(RuleMatch& match) {
    const Expr x = match.input(0);
    const Expr y = rules::result_of(match);
    if (match.root().is("Sigmoid")) {
      return is_magnified(*y.value()) ? 1 / (1 + op("Exp", {-x})) : RuleResult();
    }
    if (done_.contains(&match.root()) || rejoins_its_input(y)) {
      return {};
    }
    const Expr plain = op("Erf", {x});
    done_.insert(plain.value()->producer());
    const Expr erf = erf_or_nan(x, plain);
    const Expr next = rules::only_successor(y);
    if (rules::made_by(next, "Sub") != nullptr &&
        rules::scalar_beside(rules::operand(next, 0), y) == 1) {
      return {{exact_erfc(x, erf)}, next.value()->producer()};
    }
    return erf;
  }

 private:
  std::unordered_set<const Node*> done_;
};

}  // namespace

Expr scaled_erfc(const Expr& x) {
  constexpr double kStep = 0.5;
  const Expr nodes = cast(iota(x.scalar(13)) + 1, x.dtype()) * kStep;
  const Expr sum = reduce(
      "ReduceSum", op("Exp", {-nodes * nodes}) / (unsqueeze(x * x, {-1}) + nodes * nodes), {-1});
  const Expr pole = 2 * op("Exp", {x * x}) / (op("Exp", {x * (2 * std::numbers::pi / kStep)}) - 1);
  return (1 / x + 2 * x * sum) * (kStep / std::numbers::pi) -
         where(x < std::numbers::pi / kStep, pole, 0);
}

Expr erf_or_nan(const Expr& x, const Expr& erf) { return where(op("IsNaN", {x}), x, erf); }

void make_tails_exact(Model& model) {
  const auto has_tails = [](const Node& node) { return node.is("Erf") || node.is("Sigmoid"); };
  if (std::ranges::any_of(all_graphs(model), [&](const Graph* graph) {
        return std::ranges::any_of(graph->nodes(), has_tails);
      })) {
    const rewrite::Rule rule = {
        .name = "make-tails-exact", .pattern = OneOf{"Erf", "Sigmoid"}, .rewrite = TailRewriter()};
    NameSupply names(model);
    apply_rules(model, {&rule, 1}, names, *infer_shapes(model));
  }
}

}  // namespace graftwork::convert
