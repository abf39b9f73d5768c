#pragma once

#include <vector>

#include "graftwork/graph/graph.h"

namespace graftwork::plugin {

/// Nodes that are to become one, which reads `inputs`.
struct Contraction {
  std::vector<Node*> nodes;
  std::vector<Value*> inputs;
};

/// Contractions that are sound each by itself can close a cycle together. Returns the indices of
/// those to give up so that none is left: of each cycle, the last in the list. No two contractions
/// may share a node. Takes one walk over the nodes that they depend on.
std::vector<size_t> break_joint_cycles(const std::vector<Contraction>& contractions);

}  // namespace graftwork::plugin
