#pragma once

#include <functional>
#include <optional>

#include "debug/trace.h"

namespace graftwork::debug {

/// Tries the part that these nodes need. If that is smaller than any before it and fails, returns
/// its nodes.
using Trial = std::function<std::optional<Places>(Places wanted)>;

/// Finds the shortest start that fails, and the shortest end of that. It then takes out runs of
/// nodes, which removes branches, until no single node can go.
void shrink_by_bisecting(Places failing, const Trial& trial);

/// Only the last step of that.
void shrink_node_by_node(Places failing, const Trial& trial);

}  // namespace graftwork::debug
