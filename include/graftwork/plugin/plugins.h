#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/plugin/config.h"
#include "graftwork/plugin/replace.h"

// A folder of plugins, laid out as Polygraphy has it: one subfolder for each.
namespace graftwork {

struct Plugin {
  std::string name;
  std::vector<Pattern> patterns;  ///< From its pattern*.onnxtxt files, which come first.
  std::filesystem::path script;   ///< Otherwise its pattern.py, which is code that will be run.
};

/// Sorted by name. Throws if the folder is missing, or lacks a plugin that is named.
std::vector<Plugin> load_plugins(const std::filesystem::path& folder,
                                 const std::vector<std::string>& include = {},
                                 const std::vector<std::string>& exclude = {});

struct PluginOptions {
  MatchOptions match;

  /// Runs the scripts. It needs onnx-graphsurgeon, and whatever they import.
  std::string python = "python3";

  /// Whether the scripts see inferred types beside the declared ones.
  bool infer_shapes = false;

  /// Whether a native pattern goes into the model as a local function.
  bool fallback = true;
};

struct PluginMatchReport {
  struct Found {
    std::string plugin;
    uint64_t instances = 0;
    std::vector<Miss> misses;
  };

  std::vector<Found> plugins;
  PluginConfig config;  ///< Of those that matched.
  std::vector<std::string> warnings;
};

PluginMatchReport match_plugins(Model& model, const std::vector<Plugin>& plugins,
                                const PluginOptions& options = {});

struct PluginReplaceReport {
  struct Count {
    std::string plugin;
    uint64_t replaced = 0;
  };

  struct Skipped {
    std::string instance;
    std::string reason;
  };

  std::vector<Count> plugins;
  std::vector<Skipped> skipped;
  std::vector<std::string> warnings;
};

/// Checks the config against the model, then replaces its instances as `replace_regions` does. A
/// script's own `replace_with_plugin` gets those of its instances that overlap no other.
PluginReplaceReport replace_plugins(Model& model, const std::vector<Plugin>& plugins,
                                    const PluginConfig& config, const PluginOptions& options = {});

}  // namespace graftwork
