#pragma once

#include <unordered_set>

#include "graftwork/graph/graph.h"

namespace graftwork::tf {

/// The computed tensors that the graph's outputs depend on, and that TensorFlow can give.
std::unordered_set<const Value*> inner_results(const Graph& graph);

}  // namespace graftwork::tf
