#pragma once

#include <functional>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

/// The nodes with each after those that it depends on, through its subgraphs and control inputs
/// too. An order that is already right is kept. Throws on a cycle, naming a node on it.
/// The edges from a node for which `leads_back` holds do not count.
std::vector<Node*> topological_order(const Graph& graph,
                                     const std::function<bool(const Node&)>& leads_back = {});

/// Throws unless each use has a definition that is in scope under its own name, and no function is
/// defined twice. For ONNX, neither nodes nor functions may form a cycle. Knows no operators.
void verify(const Model& model);

}  // namespace graftwork
