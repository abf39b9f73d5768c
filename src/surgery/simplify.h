#pragma once

#include <cstddef>

#include "graftwork/graph/names.h"
#include "internal/analysis/evaluation.h"

// Rewrites of nodes that are not constant. Each returns the number of nodes that it changed.
namespace graftwork::surgery {

/// Replaces each If whose condition is known with its branch. The facts are stale afterwards.
size_t inline_taken_branches(Model& model, const Evaluation& facts, NameSupply& names);

/// Gives a Reshape a constant shape where 0 and -1 can say what its shape arithmetic says, and
/// bypasses shape arithmetic whose result is one of its operands.
size_t simplify_shape_arithmetic(Model& model, const Inference& facts, NameSupply& names);

size_t remove_identities(Model& model, const NameSupply& names, bool only_of_constants);

/// Bypasses each Cast, Reshape and Expand that changes nothing.
size_t remove_idle_nodes(Model& model, const Inference& facts, const NameSupply& names);

}  // namespace graftwork::surgery
