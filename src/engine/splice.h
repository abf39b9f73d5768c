#pragma once

#include "graftwork/engine/partition.h"
#include "graftwork/graph/names.h"

namespace graftwork::engine {

inline bool is_context(const Node& node) {
  return node.op == Operator{"EPContext", "com.microsoft"};
}

/// For each engine of `compiled`, the part of `model` that it stands for. The model must be sorted.
std::vector<Partition::Part> parts_behind_engines(const Model& compiled, const Model& model);

/// Puts what a provider has made of `part` in its place. The part's old nodes are left dead.
void splice(const Model& compiled, const Partition::Part& part, Model& model, NameSupply& names);

}  // namespace graftwork::engine
