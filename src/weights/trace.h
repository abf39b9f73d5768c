#pragma once

#include <span>

#include "internal/weights/analysis.h"
#include "weights/roles.h"

namespace graftwork::weights {

/// Follows a non-empty constant from each of its `flows`, through copies, casts, transposes,
/// reshapes and Q/DQ, to the operators that use it. Fills in the reduction, the obstacle, the
/// fan-in and the quantization of `info`.
void trace_uses(std::span<const Flow* const> flows, const RoleSolver& roles, ConstantInfo& info);

}  // namespace graftwork::weights
