#pragma once

#include "graftwork/engine/build.h"

namespace graftwork::engine {

/// An input that has an initializer becomes a constant: a provider leaves such a port unbound.
void freeze_defaults(Model& model, std::vector<std::string>& warnings);

/// Casts the graph, or checks that it is quantized, as the options ask.
void set_precision(Model& model, const BuildOptions& options, std::vector<std::string>& warnings);

/// From the options or else the metadata. A free dimension that they leave one size gets that size.
std::vector<Profile> choose_profiles(Model& model, const BuildOptions& options);

}  // namespace graftwork::engine
