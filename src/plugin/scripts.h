#pragma once

#include <map>
#include <string>
#include <vector>

#include "graftwork/plugin/plugins.h"

// pattern.py files, which pattern_host.py runs in one Python process. It gets the model without its
// weights, and asks for one only when a script reads it.
namespace graftwork::plugin {

/// Most scripts have no replacer, and replacing their instances should not need Python.
bool may_replace_itself(const Plugin& plugin);

/// What each plugin that is a script finds, by the plugin's name. Starts no Python if none is.
std::map<std::string, PluginEntry> match_scripts(const Model& model,
                                                 const std::vector<Plugin>& plugins,
                                                 const PluginOptions& options);

struct ScriptCall {
  std::filesystem::path script;  ///< Empty if there is none.
  std::string op;
  const PluginInstance* instance = nullptr;
};

enum class ScriptOutcome : uint8_t { NoReplacer, Replaced, Declined };

/// Calls each script's `replace_with_plugin`, if it has one, and makes the same edits to the model.
std::vector<ScriptOutcome> replace_by_scripts(Model& model, const std::vector<ScriptCall>& calls,
                                              const PluginOptions& options);

}  // namespace graftwork::plugin
