#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork::plugin {

/// What scripts have made of a model. GraphSurgeon drops what it does not model, such as metadata,
/// so only the differences are taken from it.
struct Edits {
  Model edited;

  /// For each node of its main graph, the position of the same node in the original; -1 if it is
  /// new or changed.
  std::vector<int64_t> origins;
  std::set<std::string> changed_constants;

  /// New nodes of these types are marked as plugins.
  std::set<std::string> plugin_operators;
};

/// The model must be sorted, as it was when the scripts got it. Throws if it ends up broken.
void adopt_edits(const Edits& edits, Model& model);

}  // namespace graftwork::plugin
