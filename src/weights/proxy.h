#pragma once

#include "graftwork/tensor/random.h"
#include "internal/analysis/weights.h"

namespace graftwork::weights {

/// The range of stored values that keeps a model's activations near the size of its inputs.
Uniform proxy_distribution(const ConstantInfo& info);

}  // namespace graftwork::weights
