#pragma once

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {

/// The node's operator and attributes, the types of its ports, and which of those are constant.
/// Nodes with subgraphs never share a form.
std::string form_of(const Node& node, const Inference& types);

/// A copy with one of each group of nodes in the main graph that are alike, as the layers of a deep
/// model are, with what lies just before it. The tensors at the cuts become inputs and outputs. The
/// result is only for a runtime to load.
Model without_repeats(const Model& model);

}  // namespace graftwork
