#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graftwork/graph/node.h"

namespace graftwork::tf {

/// What a StridedSlice does to one axis of its input, or an axis of size 1 that it adds.
struct SliceStep {
  enum class Kind : uint8_t { Range, Index, NewAxis };

  Kind kind = Kind::Range;

  /// Its place in the lists of beginnings, ends and strides; nothing if the axis is taken whole.
  std::optional<size_t> entry;
  bool from_start = true;  ///< Whether the beginning is passed over.
  bool to_end = true;
};

/// Works the node's masks out for an input of that rank and lists of that length. Throws if they do
/// not fit.
std::vector<SliceStep> slice_steps(const Node& node, size_t rank, size_t entries);

}  // namespace graftwork::tf
