#pragma once

#include "internal/sparse/format.h"

namespace graftwork::sparse {

/// The lazy dense tensor for the parts that both bitmask formats have.
Tensor decode_bitmask(const Tensor& values, const Tensor& mask, const Tensor& shape,
                      const ModuleLocation& location);

}  // namespace graftwork::sparse
