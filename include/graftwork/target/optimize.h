#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/runtime/inputs.h"
#include "graftwork/runtime/options.h"
#include "graftwork/target/operator_table.h"
#include "graftwork/tensor/tensor_map.h"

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

  /// The result's opset. Without it, the model's own is raised as far as a fusion needs.
  std::optional<int64_t> opset;

  /// The names of the rules to leave out.
  std::set<std::string> skip;

  // As in `FoldOptions`:
  std::map<std::string, std::vector<Dimension>> input_shapes;
  TensorMap constant_inputs;
  InputOptions inputs;
};

struct OptimizeReport {
  uint64_t nodes_before = 0;  ///< Subgraphs and functions included.
  uint64_t nodes_after = 0;
  std::map<std::string, uint64_t> rewritten;       ///< How often each rule fired, by its name.
  std::map<std::string, std::string> first_nodes;  ///< Where it did first, if that is one node.
  int64_t opset_before = 0;
  int64_t opset_after = 0;
  uint64_t freed_batch = 0;          ///< See `FoldReport`.
  TensorMap constant_inputs;         ///< In their inputs' types.
  std::vector<RefusedNode> refused;  ///< What the table still refuses.
  std::vector<std::string> warnings;
};

/// Throws if they make no sense. `optimize` starts with this.
void check_optimize_options(const OptimizeOptions& options);

/// Folds the model, cleans it up, and fuses spelled-out layers into the operators that the target
/// runs fastest. Then it rewrites each node that the target refuses into an exact equivalent that
/// it takes, where there is one. No weight is read but to fold it. If it throws, the model may be
/// half changed.
OptimizeReport optimize(Model& model, const OptimizeOptions& options = {});

}  // namespace graftwork
