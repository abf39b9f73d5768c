#pragma once

#include <cstdint>
#include <optional>

#include "analysis/weights/operators.h"
#include "analysis/weights/view.h"

namespace graftwork::analysis {

/// How an operator sums over one of its Matrix operands.
struct Summation {
  size_t axis = 0;      ///< Of the operand as the operator sees it.
  uint64_t length = 0;  ///< Consecutive elements along that axis that enter one sum.
  uint64_t fan_in = 0;  ///< All the terms of one sum, a kernel's positions included.
};

/// Nothing if the operator does not sum over the operand, or its rank does not fit.
std::optional<Summation> find_summation(const Step& step, const OperatorTraits& traits, size_t slot,
                                        const View& operand);

/// Nothing unless the operand is a convolution's kernel or a single matrix.
std::optional<MatrixLayout> find_matrix_layout(OpKind kind, const Summation& sum,
                                               const View& operand);

}  // namespace graftwork::analysis
