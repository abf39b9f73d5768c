#pragma once

#include "graftwork/graph/names.h"
#include "surgery/precision_plan.h"

namespace graftwork::surgery {

/// Carries out the plan: converts constants, and casts where the two precisions meet. The nodes
/// are left unsorted.
void apply_precision(Model& model, const Inference& types, const PrecisionPlan& plan,
                     const CastOptions& options, NameSupply& names, CastReport& report);

}  // namespace graftwork::surgery
