#pragma once

#include <vector>

#include "graftwork/graph/graph.h"

namespace graftwork::matching {

/// One node of a pattern, and how the model's candidates for it are reached.
struct SearchStep {
  const Node* node = nullptr;

  /// A value that an earlier step has bound; null for the first step.
  const Value* anchor = nullptr;
  bool produces_anchor = false;  ///< Otherwise the node reads it.
};

bool is_constant_node(const Node* node);

/// The pattern's nodes other than its constants.
std::vector<const Node*> operators_of(const Graph& pattern);

/// An order in which each node is next to an earlier one. Producers come first, as a value has only
/// one, and the users of an input last, as it may have thousands.
std::vector<SearchStep> plan_search(const Node& first);

}  // namespace graftwork::matching
