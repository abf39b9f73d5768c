#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "internal/rewrite/matching/search_plan.h"
#include "internal/rewrite/rule.h"

namespace graftwork::rewrite {

/// Finds rules by the operator of their root, and lays their patterns on a model. It only reads.
class RuleIndex {
 public:
  /// All three must outlive it.
  RuleIndex(std::span<const Rule> rules, const Model& model, const Inference& facts);

  /// In the order in which they were given.
  std::span<const Rule* const> rules_for(const Node& root) const;

  /// For a rule with a `Pattern`. Its cost does not depend on the size of the model.
  std::optional<Match> match(const Rule& rule, Node& root) const;

 private:
  const Model* model_;
  const Inference* facts_;
  std::unordered_map<std::string_view, std::vector<const Rule*>> by_operator_;
  std::vector<const Rule*> for_any_node_;
  std::unordered_map<const Rule*, std::vector<matching::SearchStep>> plans_;
};

}  // namespace graftwork::rewrite
