#pragma once

#include <span>
#include <unordered_set>

#include "graftwork/graph/graph.h"

// What depends on what, captures by subgraphs included.
namespace graftwork {

/// The values that depend on the inputs which have no default. The graph must be sorted.
std::unordered_set<const Value*> values_from_inputs(const Graph& graph);

/// The nodes that these values need.
std::unordered_set<const Node*> nodes_behind(std::span<Value* const> values);

}  // namespace graftwork
