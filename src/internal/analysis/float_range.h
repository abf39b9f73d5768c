#pragma once

#include <cstdint>
#include <vector>

#include "graftwork/tensor/tensor.h"

// Whether storing a computed constant would lose values that the model never had to store.
namespace graftwork {

/// Whether `narrow` is `exact` with no more than the usual rounding: nothing has overflowed, and at
/// most one in a hundred of the non-zeros has underflowed.
bool is_merely_rounded(const Tensor& narrow, const Tensor& exact);

/// Whether `scale_tensor` with these arguments overflows nowhere, and leaves over three quarters of
/// the non-zeros under each factor their precision. It may read the tensor once.
bool survives_scaling(const Tensor& tensor, const std::vector<double>& factors,
                      uint64_t run_length);

}  // namespace graftwork
