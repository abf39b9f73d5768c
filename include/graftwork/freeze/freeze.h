#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graftwork/surgery/extract.h"
#include "graftwork/tensor/tensor_map.h"

namespace graftwork {

/// Which part of a TensorFlow graph to take. Names may leave out ":0", or be a signature's keys.
struct GraphCut {
  /// Tensors to become inputs. Any other Placeholder that the outputs need stays one.
  std::vector<Port> inputs;

  /// Or "mark all". By default the model's own.
  std::vector<std::string> outputs;
  std::vector<std::string> exclude_outputs;
};

/// Sets the model's inputs and outputs, and removes no node. For a name that the main graph lacks,
/// or "mark all", the calls behind the outputs are inlined first.
void cut_graph(Model& model, const GraphCut& cut);

/// Makes inputs of the tensors that `values` names, such as a PlaceholderWithDefault, so that they
/// can be fed. They follow the model's own.
void add_placeholders(Model& model, const TensorMap& values);

/// `make_inputs_constant` for a TensorFlow model, in which any tensor may be named. Returns the
/// tensors by the graph's own names. `freeze` then removes the branches that they rule out.
TensorMap make_placeholders_constant(Model& model, const TensorMap& values);

struct FreezeOptions {
  /// Whether a call stays that TensorFlow can run only by compiling it, as a channels-first
  /// convolution on a CPU.
  bool keeps_compiled_calls = true;
};

struct FreezeReport {
  uint64_t nodes_before = 0;  ///< Functions' bodies included.
  uint64_t nodes_after = 0;
  uint64_t variables = 0;
  uint64_t variable_bytes = 0;
  uint64_t inlined_calls = 0;
  uint64_t folded_nodes = 0;
  uint64_t folded_branches = 0;
  uint64_t removed_updates = 0;  ///< Of a batch norm's moving statistics.
  std::vector<std::string> warnings;
};

/// Leaves what a TensorFlow model's outputs need, as one graph without variables, calls or devices,
/// and folds its constants. The weights stay lazy. Throws, naming it, if the outputs write a
/// variable or need other state; the model may then be half changed.
FreezeReport freeze(Model& model, const FreezeOptions& options = {});

}  // namespace graftwork
