#pragma once

#include <span>

#include "analysis/weights/roles.h"
#include "internal/analysis/weights.h"

namespace graftwork::analysis {

/// Follows a non-empty constant from each of its `flows`, through copies, casts, transposes,
/// reshapes and Q/DQ, to the operators that use it. Fills in the reduction, the obstacle, the
/// fan-in, the quantization and the uses of `info`.
void trace_uses(std::span<const Flow* const> flows, const RoleSolver& roles, ConstantInfo& info);

}  // namespace graftwork::analysis
