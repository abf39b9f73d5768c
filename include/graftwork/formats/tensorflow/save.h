#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"

namespace graftwork {

struct GraphDefOptions {
  Execution execution;

  /// Gets the graph as it reads back from the written file, before that is put in place. If it
  /// throws, it never is.
  std::function<void(const Model&)> before_commit;
};

struct GraphDefReport {
  uint64_t bytes = 0;
  std::vector<std::string> warnings;
};

/// Checks a TensorFlow graph, streams it out and puts it in place: as text if the name ends in
/// .pbtxt. Throws if it has weights in a checkpoint, which the file would lose.
GraphDefReport save_graph_def(const Model& model, const std::filesystem::path& path,
                              const GraphDefOptions& options = {});

/// The binary GraphDef, unchecked and without the variables' values. Its tensors stay lazy.
SourcePtr to_graph_def(const Model& model);

/// Writes the graph into the folder as an event file for TensorBoard, and returns its path.
std::filesystem::path save_tensorboard(const Model& model, const std::filesystem::path& folder,
                                       const Execution& execution = {});

}  // namespace graftwork
