#pragma once

#include "graftwork/graph/model.h"

namespace graftwork {

/// Keeps one of each group of nodes in the main graph that are alike, as the layers of a deep model
/// are, with what lies just before it. The tensors at the cuts become inputs and outputs. The
/// result is only for a runtime to load.
void remove_repeats(Model& model);

}  // namespace graftwork
