#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace graftwork::drawing {

/// For each item, those that it reads from.
using Sources = std::vector<std::vector<size_t>>;

inline constexpr size_t kAlone = SIZE_MAX;

struct Grouping {
  std::vector<size_t> group_of;  ///< By item.
  Sources sources;               ///< By group.
};

/// Puts the items of each key into one group, but starts another where that would close a cycle,
/// which no layout can draw from top to bottom. An item whose key is `kAlone` has its own.
Grouping group_without_cycles(const Sources& sources, const std::vector<size_t>& keys);

}  // namespace graftwork::drawing
