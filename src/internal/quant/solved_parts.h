#pragma once

#include "internal/quant/lazy_matrix.h"
#include "internal/quant/scheme.h"

// compressed-tensors' formats for weights that a solver has rounded.
namespace graftwork::quant {

/// For the schemes of integers and of float8 rows.
Grid grid_for(const Scheme& scheme, DType weight_type);

/// The tensors that stand for the weight `name`, whose values lie on those scales.
TensorMap solved_parts(const std::string& name, const Scheme& scheme, const Grid& grid,
                       const Tensor& matrix, const Tensor& steps,
                       const std::optional<Tensor>& zeros,
                       const std::shared_ptr<RecentParts>& recent);

}  // namespace graftwork::quant
