#include <unordered_set>

#include "internal/analysis/evaluation.h"
#include "target/lowering/lowering.h"

namespace graftwork::lowering {
namespace {

using namespace rewrite;

// One round mends a whole graph. More are for what a fold or an expansion lays open.
constexpr int kMostRounds = 8;

Rule when_refused(Rule rule, Support& support) {
  rule.rewrite = [&support, rewrite = std::move(rule.rewrite)](RuleMatch& match) {
    return support.find_obstacle(match.root()).empty() ? RuleResult() : rewrite(match);
  };
  return rule;
}

/// Changes nothing. Behind an operator that libonnx does not know there are no types, until that
/// has been rewritten; nodes are tried in order, so each is inferred again as its turn comes.
Rule infer_again(Inference& facts, Support& support) {
  return {.name = "infer-again",
          .pattern = AnyNode(),
          .rewrite = [&, seen = std::unordered_set<const Node*>()](RuleMatch& match) mutable {
            if (seen.insert(&match.root()).second) {
              facts.infer_new(match.root());
              support.find_obstacle(match.root());
            }
            return RuleResult();
          }};
}

Counts apply_lowering_rules(Model& model, const OperatorTable& table) {
  Evaluation facts(model, {.allows_zero_trip_loops = true});
  Support support(model, facts, table);
  const auto [widen, skip_narrow_cast] = widen_integers(support);
  std::vector<Rule> rules = {infer_again(facts, support), skip_narrow_cast};
  const std::vector<Rule> small = {drop_unused_outputs(support), split_norm_statistics(),
                                   reduce_without_axes(facts),   pool_without_ceil_mode(),
                                   recur_on_first_axis(),        integer_relu_as_max(),
                                   vector_matmul_as_matrix(),    reduce_on_computed_axes(),
                                   squeeze_on_computed_axes(),   widen};
  for (const std::vector<Rule>& group : {small, unfuse_layers(), unfuse_attention()}) {
    for (const Rule& rule : group) {
      rules.push_back(when_refused(rule, support));
    }
  }
  NameSupply names(model);
  return apply_rules(model, rules, names, facts).fired;
}

}  // namespace

FoldReport fold_as_asked(Model& model, const OptimizeOptions& options) {
  return fold(model, {.types = {.runtime = options.runtime}, .execution = options.execution});
}

Counts lower_for_tensorrt(Model& model, const OptimizeOptions& options) {
  Counts total;
  for (int round = 0; round < kMostRounds; ++round) {
    Counts fired = apply_lowering_rules(model, options.table);
    if (const uint64_t expanded = expand_definitions(model, options)) {
      fired["expand-definition"] = expanded;
    }
    if (fired.empty()) {
      break;
    }
    for (const auto& [rule, count] : fired) {
      total[rule] += count;
    }
    fold_as_asked(model, options);
  }
  return total;
}

}  // namespace graftwork::lowering
