#pragma once

#include "graftwork/surgery/fold.h"
#include "graftwork/target/optimize.h"
#include "internal/rewrite/rewriter.h"

namespace graftwork::target {

/// Applies the rules and the folds of `optimize` that are not skipped, and counts them.
class RuleRunner {
 public:
  RuleRunner(const OptimizeOptions& options, OptimizeReport& report)
      : options_(&options), report_(&report) {}

  const OptimizeOptions& options() const { return *options_; }
  bool skips(const std::string& rule) const { return options_->skip.contains(rule); }

  /// Returns whether any fired.
  bool apply(Model& model, std::vector<rewrite::Rule> rules, Inference& facts,
             const rewrite::NodeVisitor& on_first_visit = {});

  FoldReport fold(Model& model, FoldOptions options = {});

  /// For a rewrite that is no `Rule`.
  void count(const std::string& rule, uint64_t times);

  /// What the parts of a fold are called among the rules.
  static std::vector<std::string> names_of_folds();

 private:
  const OptimizeOptions* options_;
  OptimizeReport* report_;
};

}  // namespace graftwork::target
