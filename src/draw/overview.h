#pragma once

#include <functional>
#include <vector>

#include "draw/scene.h"
#include "draw/selection.h"

namespace graftwork::drawing {

/// The box that a node goes into. Nodes with one `id` share it.
struct Seat {
  BoxKind kind = BoxKind::Operator;
  size_t id = 0;
};

/// A seat for each node, when each module `depth` levels down is one box, or one for each time that
/// the data passes through it. Between the modules, a long run of nodes for which `is_plumbing`
/// holds is one box too.
std::vector<Seat> seat_nodes(const std::vector<Placed>& nodes, uint64_t depth,
                             const std::function<bool(const Node&)>& is_plumbing);

/// A module that the data leaves and comes back to gets a frame for each visit, since one frame
/// would stretch along all that lies between. A frame around everything goes.
void tighten_frames(Scene& scene);

}  // namespace graftwork::drawing
