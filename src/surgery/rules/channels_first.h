#pragma once

#include <map>
#include <optional>

#include "internal/rewrite/rule.h"
#include "surgery/rules/permutations.h"

namespace graftwork::rules {

/// What changes in a node whose data gets its channels first.
struct LayoutChange {
  rewrite::Attributes attributes;
  std::map<size_t, Integers> lists;  ///< New constants, by their slots.
  Integers result_permutation;       ///< Gives the old results from the new.
};

/// How many of the node's first inputs are data, which must all have one layout.
size_t count_data_inputs(const Node& node);

/// For the root, whose data has `rank` axes. Nothing if it must have its channels last.
std::optional<LayoutChange> plan_channels_first(const rewrite::RuleMatch& match, size_t rank);

}  // namespace graftwork::rules
