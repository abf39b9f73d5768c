#pragma once

#include <string>
#include <vector>

#include "graftwork/plugin/replace.h"
#include "internal/rewrite/matching/regions.h"

namespace graftwork::plugin {

struct ConflictResolution {
  std::vector<std::vector<Node*>> nodes;  ///< Of each replacement.
  std::vector<std::string> reasons;       ///< Why it must give way to others; empty if it need not.
};

/// Resolves overlaps, and cycles that several would close together. Throws if one is unsound by
/// itself.
ConflictResolution resolve_conflicts(const matching::RegionIndex& regions,
                                     const std::vector<Replacement>& replacements);

/// "the Gelu instance that makes 'y'".
std::string describe(const Replacement& replacement);

}  // namespace graftwork::plugin
