#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork::engine {

/// What a runtime has against a model.
struct Complaint {
  std::string text;
  std::string place;  ///< Any text with the name of the node at fault in it; it may have none.
};

/// Hands a model to a runtime. With no complaint, the runtime takes it.
using Attempt = std::function<std::vector<Complaint>(const Model&)>;

using Reasons = std::map<const Node*, std::string>;

struct Refusals {
  Reasons nodes;                     ///< Of the main graph, each with what was said.
  std::vector<const Node*> untried;  ///< They follow a refused node whose result has no known type.
  std::string of_the_model;          ///< A complaint that no node accounts for.
};

/// A runtime stops at its first fault, and may crash or name no node. So this cuts out each refused
/// node and tries the rest, and bisects where no node is named. Nodes that are just like a refused
/// one are not tried. One fault can bring complaints about sound nodes, so `suspects` are cut out
/// first. The model must be sorted.
Refusals search_refusals(const Model& model, const Inference& facts, const Attempt& attempt,
                         const Reasons& suspects);

}  // namespace graftwork::engine
