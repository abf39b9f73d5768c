#pragma once

#include "graftwork/engine/build.h"
#include "graftwork/target/optimize.h"

namespace graftwork {

struct TargetCheckOptions {
  Target target = Target::OnnxRuntime;

  /// Its `runtime` counts for either target. For TensorRT so do its table and its profiles.
  BuildOptions building;

  bool requires_runtime = false;  ///< Whether it is an error if only a table can be asked.
};

struct TargetCheckReport {
  std::string judge;  ///< The runtime and its version, or the table's name.

  /// "table", "loader", "parser" or "builder": how far the model was taken.
  std::string method;

  std::vector<RefusedNode> refused;
  std::vector<std::string> warnings;
};

/// Lists each node of the main graph that the target would refuse or misread. It asks the real
/// runtime, in a child process, if that is installed, and a table otherwise.
TargetCheckReport check_target(const Model& model, const TargetCheckOptions& options);

}  // namespace graftwork
