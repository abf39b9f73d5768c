#pragma once

#include <optional>
#include <vector>

#include "graftwork/formats/onnx/inference.h"
#include "internal/analysis/work_budget.h"
#include "internal/tensor/view.h"

// The operators that are evaluated without reading their data, so in any size and any type.
namespace graftwork::analysis {

/// The node's results; none if it is another operator, or is not constant, or is at fault.
std::vector<Tensor> apply_lazily(const Node& node, const Inference& facts, TensorStore& store,
                                 WorkBudget& budget);

/// What a Slice takes from a tensor of that shape, if its bounds are constant and sound.
std::optional<StridedView> slice_view(const Node& node, const Shape& shape, const Inference& facts);

/// Whether the operator gives its input another shape and nothing else.
bool only_reshapes(const Node& node);

}  // namespace graftwork::analysis
