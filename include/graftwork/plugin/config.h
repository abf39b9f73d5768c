#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graftwork/graph/attribute.h"

// Polygraphy's config.yaml: the instances of each plugin, for people to edit before replacing.
namespace graftwork {

/// As the file has it. A float keeps a double's digits until it goes into a model.
struct ConfigAttribute {
  using Scalar = std::variant<bool, int64_t, double, std::string>;

  std::string name;
  std::vector<Scalar> values;
  bool is_list = false;

  /// Nothing for a tensor or a graph, which the file cannot hold.
  static std::optional<ConfigAttribute> from(const Attribute& attribute);

  /// Booleans become integers, and a list with any float is all floats. Throws on text mixed with
  /// numbers.
  Attribute to_attribute() const;
};

struct PluginInstance {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<std::vector<ConfigAttribute>> attributes;

  /// For a subgraph: "y.then_branch", by the first output of its node, after those of the graphs
  /// around it. If it is empty, the outputs must tell the graph.
  std::string graph;
};

struct PluginEntry {
  std::string name;  ///< Of the plugin's folder.
  std::string op;
  std::vector<PluginInstance> instances;
};

using PluginConfig = std::vector<PluginEntry>;

/// Throws on a fault, giving its line.
PluginConfig parse_plugin_config(const std::string& text);
PluginConfig load_plugin_config(const std::filesystem::path& path);

std::string to_yaml(const PluginConfig& config);
void save_plugin_config(const PluginConfig& config, const std::filesystem::path& path);

}  // namespace graftwork
