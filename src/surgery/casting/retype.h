#pragma once

#include "graftwork/graph/names.h"
#include "surgery/casting/precision_plan.h"

namespace graftwork::casting {

/// Carries out the plan: converts constants, and casts where the two precisions meet. The nodes
/// are left unsorted.
void apply_precision(Model& model, const TypedModel& types, const PrecisionPlan& plan,
                     ConstantRanges& constants, const Execution& execution, NameSupply& names,
                     CastReport& report);

}  // namespace graftwork::casting
