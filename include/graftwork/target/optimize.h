#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/runtime/options.h"
#include "graftwork/target/operator_table.h"

namespace graftwork {

/// The runtime that a model is for.
enum class Target : uint8_t { OnnxRuntime, TensorRt };

struct RefusedNode {
  std::string node;  ///< As `describe` words it.
  std::string op;
  std::string reason;
  std::string remedy;
};

struct OptimizeOptions {
  Target target = Target::OnnxRuntime;

  // For TensorRT:
  OperatorTable table = tensorrt_operators();
  bool convert_interface =
      false;  ///< Widens the inputs and outputs of integer types that it lacks.

  RuntimeOptions runtime;  ///< It evaluates the constants.
  Execution execution;
};

struct OptimizeReport {
  uint64_t nodes_before = 0;  ///< Subgraphs included.
  uint64_t nodes_after = 0;
  std::map<std::string, uint64_t> rewritten;  ///< How often each rule fired, by its name.
  std::vector<RefusedNode> refused;           ///< What the table still refuses.
  std::vector<std::string> warnings;
};

/// Folds the model, and then rewrites each node that the target refuses into an exact equivalent
/// that it takes, where there is one. No weight is read but to fold it. If it throws, the model may
/// be half changed.
OptimizeReport optimize(Model& model, const OptimizeOptions& options = {});

}  // namespace graftwork
