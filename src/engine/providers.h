#pragma once

#include "graftwork/engine/build.h"

// The options of each provider, by the names that ONNX Runtime gives them.
namespace graftwork::engine {

using Settings = std::map<std::string, std::string>;

/// The user's own among them. Throws for an unknown provider, and for what it cannot honour.
Settings general_settings(const BuildOptions& options);

/// Throws if `settings` has another value for one of the keys.
void add_settings(Settings& settings, const Settings& more);

Settings profile_settings(const std::string& provider, const std::vector<Profile>& profiles);

/// As it loads a model, it joins an engine with any neighbour that it could compile, and then
/// fails.
inline bool regroups_engines(const std::string& provider) { return provider == "openvino"; }

/// Without one, it would leave the building to the first run.
inline bool needs_profile(const std::string& provider) { return provider == "tensorrt"; }

}  // namespace graftwork::engine
