#pragma once

#include "graftwork/engine/build.h"

// The options of each provider, by the names that ONNX Runtime gives them.
namespace graftwork::engine {

using Settings = std::map<std::string, std::string>;

/// The user's own among them. Throws for an unknown provider, and for what it cannot honour.
Settings general_settings(const BuildOptions& options);

/// Throws if `settings` has another value for one of the keys.
void add_settings(Settings& settings, const Settings& more);

/// Throws for an input whose range the provider's notation cannot hold.
void require_plain_names(const std::string& provider, const std::vector<Profile>& profiles);

Settings profile_settings(const std::string& provider, const std::vector<Profile>& profiles);

/// As it loads a model, it joins an engine with any neighbour that it could compile, and then
/// fails.
inline bool regroups_engines(const std::string& provider) { return provider == "openvino"; }

/// It claims an EPContext node only in a graph of that one node: see `GetCapability` in ONNX
/// Runtime's tensorrt_execution_provider.cc and nv_execution_provider.cc.
inline bool loads_only_whole_graphs(const std::string& provider) { return provider != "openvino"; }

/// Without one, it would leave the building to the first run.
inline bool needs_profile(const std::string& provider) { return provider == "tensorrt"; }

}  // namespace graftwork::engine
