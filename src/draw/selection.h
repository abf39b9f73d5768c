#pragma once

#include <string>
#include <vector>

#include "graftwork/draw/draw.h"

namespace graftwork::drawing {

/// A node that gets drawn, and where it belongs.
struct Placed {
  const Node* node = nullptr;
  std::vector<std::string> module;
  bool is_focus = false;
};

/// The initializer that the node hands on, if it is an Identity. Exporters share equal weights so.
const Value* shared_weight_of(const Node& node);

/// The nodes of the main graph and its subgraphs but those and the Constant nodes, or those that
/// are `around`.
std::vector<Placed> select_nodes(const Model& model, const DrawOptions& options);

/// The greatest depth at which they make no more than `limit` boxes; nothing if they do unfolded.
std::optional<uint64_t> depth_within(const std::vector<Placed>& nodes, size_t limit);

}  // namespace graftwork::drawing
