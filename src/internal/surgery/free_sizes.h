#pragma once

#include <vector>

#include "graftwork/runtime/options.h"
#include "internal/surgery/part.h"

namespace graftwork {

/// Throws, naming the node that holds it, if a size that an input had `before` and no longer
/// declares cannot in fact be any other, or not the new one. The sorted model is inferred at other
/// sizes, and not run; the runtime only works out small constants. The model is left as it was.
void require_free_sizes(Model& model, const std::vector<TypedValue>& before,
                        const RuntimeOptions& runtime);

}  // namespace graftwork
