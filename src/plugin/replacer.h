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

/// Gives a plugin's node its version and namespace if it lacks them.
void add_plugin_attributes(Node& node);

/// Imports version 1 of the domain unless the model imports it already.
void import_domain(Model& model, const std::string& domain);

/// "the Gelu instance that makes 'y'".
std::string describe(const Replacement& replacement);

}  // namespace graftwork::plugin
