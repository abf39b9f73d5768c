#pragma once

#include <optional>
#include <vector>

#include "graftwork/graph/node.h"

// TensorFlow's operators on constants: those that rearrange, and plain arithmetic.
namespace graftwork::freezing {

/// The lazy result of a node with one output. Nothing if an input is not a Const, the operator is
/// not one of these, or TensorFlow would fail on it.
std::optional<Tensor> evaluate(const Node& node);

// Its two parts. They may throw on operands that do not fit.
using Operands = std::vector<Tensor>;
std::optional<Tensor> rearrange(const Node& node, const Operands& operands);
std::optional<Tensor> calculate(const Node& node, const Operands& operands);

/// The values of a short list of integers. Throws on any other tensor.
std::vector<int64_t> integers_of(const Tensor& tensor);

/// From the front. Throws unless it is an axis of a tensor of that rank.
size_t to_axis(int64_t axis, size_t rank);

}  // namespace graftwork::freezing
