#pragma once

#include <cstdint>
#include <optional>
#include <unordered_set>

#include "internal/analysis/evaluation.h"

namespace graftwork::surgery {

/// A result up to this size takes about as much room as the nodes that compute it.
inline constexpr uint64_t kNegligibleBytes = 1024;

/// Turns Constant nodes into initializers, outside functions. Returns their number.
size_t hoist_constants(Model& model);

/// Whether the node has outputs, and all of them are known.
bool is_evaluated(const Node& node, const Inference& facts);

/// The evaluated nodes that can give way to their results: those up to `size_limit` if there is
/// one, and otherwise those that do not make the model larger.
std::unordered_set<const Node*> choose_nodes_to_fold(const Model& model, const Inference& facts,
                                                     std::optional<uint64_t> size_limit);

/// Replaces the chosen nodes with initializers, and returns how many nodes went.
size_t materialize(Graph& graph, const Inference& facts,
                   const std::unordered_set<const Node*>& chosen);

}  // namespace graftwork::surgery
