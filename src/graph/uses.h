#pragma once

#include "graftwork/graph/graph.h"

namespace graftwork {

inline bool is_use_as_output(const Use& use) { return use.node == &use.node->graph().results(); }

}  // namespace graftwork
