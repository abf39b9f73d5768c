#pragma once

#include <string>
#include <vector>

#include "graftwork/plugin/replace.h"
#include "plugin/regions.h"

namespace graftwork::plugin {

/// For each replacement, why it must give way to another; empty if it need not. Throws if one is
/// unsound by itself.
std::vector<std::string> settle_overlaps(const RegionIndex& regions,
                                         const std::vector<Replacement>& replacements);

/// "the Gelu instance that makes 'y'".
std::string describe(const Replacement& replacement);

}  // namespace graftwork::plugin
