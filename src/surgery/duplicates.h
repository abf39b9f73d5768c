#pragma once

#include <cstddef>

#include "graftwork/graph/model.h"

namespace graftwork::surgery {

/// Gives the users of equal initializers of one graph the first of them. Returns how many went.
/// Only tensors that agree in type, shape and a few samples are read through.
size_t merge_duplicate_constants(Model& model);

}  // namespace graftwork::surgery
