#pragma once

#include <optional>

#include "internal/tensor/view.h"
#include "tensor/gather.h"

namespace graftwork {

/// One view that takes from `inner`'s source what `outer` takes from `inner`. Nothing if strides
/// cannot say it, as when a reshape between the two cuts across `inner`'s rows.
std::optional<StridedView> compose_views(const GatherBox& outer, const GatherBox& inner);

}  // namespace graftwork
