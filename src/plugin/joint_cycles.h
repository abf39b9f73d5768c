#pragma once

#include <vector>

#include "graftwork/graph/graph.h"

namespace graftwork::plugin {

/// Nodes that are to become one, which reads `inputs`.
struct Merger {
  std::vector<Node*> nodes;
  std::vector<Value*> inputs;
};

/// Mergers that are sound each by itself can close a cycle together. Returns the indices of those
/// to give up so that none is left: of each cycle, the last in the list. No two mergers may share a
/// node. Takes one walk over the nodes that they depend on.
std::vector<size_t> break_joint_cycles(const std::vector<Merger>& mergers);

}  // namespace graftwork::plugin
