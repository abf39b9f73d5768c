#include "rewrite/rule_index.h"

#include <algorithm>

#include "internal/formats/onnx/schema.h"
#include "internal/rewrite/matching/search.h"

namespace graftwork::rewrite {
namespace {

/// Only the root's outputs are replaced, which can close no cycle, so a match is judged by itself.
class RuleContext final : public matching::MatchContext {
 public:
  RuleContext(const Rule& rule, const Model& model, const Inference& facts)
      : MatchContext(model, /*tolerance=*/0), rule_(&rule), facts_(&facts) {}

  const Inference& types() override { return *facts_; }
  bool reaches_outer_graphs() const override { return rule_->allows_shared_values; }

  std::string find_fault(const Match& match) const override {
    return rule_->allows_shared_values
               ? ""
               : matching::find_local_fault(match.nodes, match.inputs, match.outputs);
  }

 private:
  const Rule* rule_;
  const Inference* facts_;
};

}  // namespace

RuleIndex::RuleIndex(std::span<const Rule> rules, const Model& model, const Inference& facts)
    : model_(&model), facts_(&facts) {
  for (const Rule& rule : rules) {
    const auto add_for = [&](std::string_view type) {
      by_operator_.try_emplace(type, for_any_node_).first->second.push_back(&rule);
    };
    if (const auto* const types = std::get_if<OneOf>(&rule.pattern)) {
      std::ranges::for_each(*types, add_for);
    } else if (const auto* const pattern = std::get_if<Pattern>(&rule.pattern)) {
      const Node& root = *pattern->function().body->outputs().front()->producer();
      plans_.emplace(&rule, matching::plan_search(root));
      add_for(root.op.type);
    } else {
      for_any_node_.push_back(&rule);
      for (auto& [type, others] : by_operator_) {
        others.push_back(&rule);
      }
    }
  }
}

std::span<const Rule* const> RuleIndex::rules_for(const Node& root) const {
  const auto found = is_default_domain(root.op.domain)
                         ? by_operator_.find(root.op.type)
                         : by_operator_.find(format_operator(root.op));
  const std::span<const Rule* const> rules =
      found != by_operator_.end() ? found->second : for_any_node_;
  return rules.empty() || names_a_plugin(root) ? rules.first(0) : rules;
}

std::optional<Match> RuleIndex::match(const Rule& rule, Node& root) const {
  RuleContext context(rule, *model_, *facts_);
  return matching::Attempt(context, std::get<Pattern>(rule.pattern), plans_.at(&rule)).run(root);
}

}  // namespace graftwork::rewrite
