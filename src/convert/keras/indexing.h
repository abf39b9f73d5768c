#pragma once

#include "convert/keras/rules.h"

namespace graftwork::keras {

/// Python's `x[key]`, for integers, slices, None and an ellipsis.
Variable index_tensor(const Variable& x, const Setting& key);

}  // namespace graftwork::keras
