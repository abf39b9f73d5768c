#include "target/rule_runner.h"

#include <algorithm>
#include <array>

namespace graftwork::target {
namespace {

struct FoldPart {
  const char* name;
  bool FoldOptions::* is_on;
  uint64_t FoldReport::* count;
};

constexpr std::array kFoldParts = {
    FoldPart{"fold-constants", &FoldOptions::constants, &FoldReport::constants},
    FoldPart{"fold-constants", &FoldOptions::constants, &FoldReport::branches},
    FoldPart{"fold-shapes", &FoldOptions::shapes, &FoldReport::shapes},
    FoldPart{"remove-no-op", &FoldOptions::identities, &FoldReport::identities},
    FoldPart{"fuse-affine", &FoldOptions::affine, &FoldReport::affine},
    FoldPart{"merge-constants", &FoldOptions::duplicates, &FoldReport::duplicates},
};

}  // namespace

std::vector<std::string> RuleRunner::names_of_folds() {
  std::vector<std::string> names;
  std::ranges::transform(kFoldParts, std::back_inserter(names), &FoldPart::name);
  return names;
}

void RuleRunner::count(const std::string& rule, uint64_t times) {
  if (times != 0) {
    report_->rewritten[rule] += times;
  }
}

bool RuleRunner::apply(Model& model, std::vector<rewrite::Rule> rules, Inference& facts,
                       const rewrite::NodeVisitor& on_first_visit) {
  std::erase_if(rules, [&](const rewrite::Rule& rule) { return skips(rule.name); });
  NameSupply names(model);
  const rewrite::RewriteReport done = apply_rules(model, rules, names, facts, on_first_visit);
  for (const auto& [rule, times] : done.fired) {
    count(rule, times);
  }
  report_->first_nodes.insert(done.first_nodes.begin(), done.first_nodes.end());
  return !done.fired.empty();
}

FoldReport RuleRunner::fold(Model& model, FoldOptions options) {
  options.types.runtime = options_->runtime;
  options.execution = options_->execution;
  for (const FoldPart& part : kFoldParts) {
    options.*part.is_on = !skips(part.name);
  }
  FoldReport done = graftwork::fold(model, options);
  for (const FoldPart& part : kFoldParts) {
    count(part.name, skips(part.name) ? 0 : done.*part.count);
  }
  return done;
}

}  // namespace graftwork::target
