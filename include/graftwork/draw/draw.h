#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"

namespace graftwork {

struct DrawOptions {
  /// Each module this many levels down becomes one box. By default none does, unless Graphviz is
  /// to lay out more boxes than it can in a few seconds.
  std::optional<uint64_t> depth;

  /// A node or a tensor. Only the nodes within `radius` steps of it are drawn.
  std::string around;
  uint64_t radius = 3;

  std::string graphviz = "dot";
  Execution execution;

  /// Colours each node by the segment that its outputs are of. Those with none are grey.
  std::optional<std::map<std::string, size_t>> segments;
};

struct DrawReport {
  uint64_t boxes = 0;
  uint64_t edges = 0;
  std::vector<std::string> warnings;
};

/// The name picks the format: .dot or .gv, or through Graphviz .svg, .png, .pdf or .html. The
/// weights are read once, to find those that are 2:4. A graph that is not sound is drawn too.
DrawReport draw(const Model& model, const std::filesystem::path& path,
                const DrawOptions& options = {});

}  // namespace graftwork
