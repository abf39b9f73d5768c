#pragma once

#include "analysis/size_algebra.h"
#include "graftwork/formats/onnx/inference.h"

namespace graftwork::analysis {

/// Fills in the sizes of a standard node's output that follow from symbolic sizes of its inputs.
/// libonnx computes with numbers alone.
void apply_size_formulas(const Node& node, size_t slot, const Inference& facts,
                         SizeAlgebra& algebra, std::vector<Dimension>& shape);

}  // namespace graftwork::analysis
