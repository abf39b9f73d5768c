#pragma once

#include <string_view>
#include <unordered_map>

#include "surgery/casting/range_analysis.h"

namespace graftwork::casting {

using Reasons = std::unordered_map<const Node*, std::string_view>;

struct Sensitivity {
  Reasons nodes;

  /// The values that some of those nodes need in float32.
  std::unordered_map<const Value*, std::string_view> values;
};

/// The nodes that would give wrong results in half precision, and why. Without `ranges`, only those
/// that compute coordinates.
Sensitivity find_sensitive_nodes(const TypedModel& types, const RangeAnalysis* ranges);

/// Whether the input is a coordinate, a scale or a count, which half precision would move.
bool is_coordinate(const Node& node, size_t slot);

}  // namespace graftwork::casting
