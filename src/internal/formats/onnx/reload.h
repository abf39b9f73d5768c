#pragma once

#include "graftwork/graph/model.h"

namespace graftwork {

/// The model with its nodes, values and uses in the order that saving and loading it would give, on
/// which the order of a later pass's output depends. O(graph): it shares the tensors and the
/// origin.
Model as_if_reloaded(const Model& model);

}  // namespace graftwork
