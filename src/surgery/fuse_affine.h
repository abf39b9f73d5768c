#pragma once

#include <cstddef>

#include "graftwork/graph/names.h"

namespace graftwork::surgery {

/// Folds the BatchNormalization, Mul and Add nodes that follow a Conv, ConvTranspose or Gemm, and
/// act on each channel with constants, into its weight and bias. Returns how many nodes went.
size_t fuse_affine_nodes(Model& model, NameSupply& names);

}  // namespace graftwork::surgery
