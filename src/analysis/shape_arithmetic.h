#pragma once

#include <optional>
#include <vector>

#include "analysis/size_algebra.h"
#include "internal/analysis/shapes.h"

// Arithmetic on short lists whose elements are numbers, symbols or unknown.
namespace graftwork::analysis {

using Elements = std::vector<Dimension>;

/// Whether it is a scalar or a short vector, of int64, int32 or bool.
bool is_list_of_integers(const ValueType& type);

/// Nothing if the value is no such list.
std::optional<Elements> elements_of(const Fact& fact);

/// The elements of the node's output; nothing if the operator is not followed.
std::optional<Elements> compute_elements(const Node& node, const Inference& facts,
                                         SizeAlgebra& algebra);

/// Fills in the shape of a Reshape's result. libonnx follows no symbols in early opsets, and does
/// not cancel them to find what -1 stands for. With `symbols_may_be_zero`, a symbol in the target
/// is the result's size only where it cannot mean "copy the operand's" instead.
void refine_reshape(const Node& reshape, const Inference& facts, bool symbols_may_be_zero,
                    SizeAlgebra& algebra, ValueType& result);

}  // namespace graftwork::analysis
