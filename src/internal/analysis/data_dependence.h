#pragma once

#include "graftwork/graph/model.h"

namespace graftwork {

/// Whether the elements of an input, and not just its shape, may decide a size anywhere in the
/// model, as they decide the number of detections. The model must be sorted.
bool has_data_dependent_sizes(const Model& model);

}  // namespace graftwork
