#pragma once

#include <string>

#include "graftwork/graph/graph.h"

namespace graftwork::plugin {

/// What a config calls a graph: see `PluginInstance::graph`.
inline std::string path_of(const Graph& graph) {
  const Node* const owner = graph.owner();
  if (owner == nullptr) {
    return graph.parent() == nullptr ? "" : "training/" + graph.name;
  }
  const std::string outer = path_of(*graph.parent());
  std::string path = (outer.empty() ? "" : outer + "/") +
                     (owner->output(0) != nullptr ? owner->output(0)->name() : owner->name());
  for (const Attribute& attribute : owner->attributes()) {
    const std::span<Graph* const> graphs = attribute.all<Graph*>();
    for (size_t index = 0; index < graphs.size(); ++index) {
      if (graphs[index] == &graph) {
        path += "." + attribute.name + (graphs.size() > 1 ? "." + std::to_string(index) : "");
      }
    }
  }
  return path;
}

}  // namespace graftwork::plugin
