#pragma once

#include "graftwork/graph/model.h"

namespace graftwork {

/// The model without its large or unreadable constants, for a runtime to load but never to run.
/// They become inputs, or random numbers inside a function. A graph of more than `most_nodes` also
/// loses its repeats.
Model make_skeleton(const Model& model, size_t most_nodes);

}  // namespace graftwork
