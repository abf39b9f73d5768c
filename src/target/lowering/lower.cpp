#include <algorithm>

#include "internal/analysis/evaluation.h"
#include "internal/surgery/quantized.h"
#include "target/lowering/lowering.h"

namespace graftwork::lowering {
namespace {

using namespace rewrite;

// One round mends a whole graph. More are for what a fold or an expansion lays open.
constexpr int kMostRounds = 8;

constexpr const char* kExpandDefinition = "expand-definition";
constexpr const char* kRestateScaledCast = "restate-scaled-cast";

Rule when_refused(Rule rule, Support& support) {
  rule.rewrite = [&support, rewrite = std::move(rule.rewrite)](RuleMatch& match) {
    return support.find_obstacle(match.root()).empty() ? RuleResult() : rewrite(match);
  };
  return rule;
}

std::vector<Rule> lowering_rules(const Inference& facts, Support& support) {
  const auto [widen, skip_narrow_cast] = widen_integers(support);
  std::vector<Rule> rules = {skip_narrow_cast};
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
  for (const Rule& rule : restate_quantization()) {
    // TensorRT refuses the Cast of a scaled one, and not the Mul that is the rule's root.
    rules.push_back(rule.name == kRestateScaledCast ? rule : when_refused(rule, support));
  }
  return rules;
}

bool apply_lowering_rules(Model& model, RuleRunner& runner, std::string_view only = {}) {
  Evaluation facts(model, {.allows_zero_trip_loops = true});
  Support support(model, facts, runner.options().table);
  std::vector<Rule> rules = lowering_rules(facts, support);
  std::erase_if(rules, [&](const Rule& rule) { return !only.empty() && rule.name != only; });
  // Behind an operator that libonnx does not know there are no types, until that is rewritten.
  return runner.apply(model, rules, facts, [&](const Node& node) {
    facts.infer_new(node);
    support.find_obstacle(node);
  });
}

}  // namespace

void lower_for_tensorrt(Model& model, RuleRunner& runner) {
  if (!runner.options().opset) {
    raise_opset_for_quantization(model);
  }
  if (find_quantized_node(model) != nullptr) {  // Before another rule widens the codes.
    apply_lowering_rules(model, runner, kRestateScaledCast);
  }
  for (int round = 0; round < kMostRounds; ++round) {
    const bool has_fired = apply_lowering_rules(model, runner);
    const uint64_t expanded =
        runner.skips(kExpandDefinition) ? 0 : expand_definitions(model, runner.options());
    runner.count(kExpandDefinition, expanded);
    if (!has_fired && expanded == 0) {
      break;
    }
    runner.fold(model);
  }
}

std::vector<std::string> names_of_lowerings() {
  const Model empty;
  const Inference facts(empty);
  const OperatorTable table;
  Support support(empty, facts, table);
  std::vector<std::string> names = {kExpandDefinition};
  std::ranges::transform(lowering_rules(facts, support), std::back_inserter(names), &Rule::name);
  return names;
}

}  // namespace graftwork::lowering
