#pragma once

#include "graftwork/engine/build.h"

// The options of each provider, by the names that ONNX Runtime gives them.
namespace graftwork::engine {

using Settings = std::map<std::string, std::string>;

/// Throws for an unknown provider, and for what it cannot honour.
Settings general_settings(const BuildOptions& options);

Settings profile_settings(const std::string& provider, const std::vector<Profile>& profiles);

/// Without one, it would leave the building to the first run.
inline bool needs_profile(const std::string& provider) { return provider == "tensorrt"; }

}  // namespace graftwork::engine
