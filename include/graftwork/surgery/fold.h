#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"
#include "graftwork/surgery/type_search.h"
#include "graftwork/tensor/tensor_map.h"

namespace graftwork {

struct FoldOptions {
  bool constants = true;   ///< Nodes that read only constants, and Ifs with a constant condition.
  bool shapes = true;      ///< With `constants`: arithmetic on the shapes of other values.
  bool dead_nodes = true;  ///< Folding constants removes them in any case.
  bool identities = true;  ///< And each Cast, Reshape and Expand that changes nothing.
  bool duplicates = true;
  bool affine = true;  ///< BatchNormalization, Mul and Add into Conv, ConvTranspose and Gemm.

  /// Folds every result up to this many bytes and none above. Without it, any result is folded
  /// unless that makes the model larger.
  std::optional<uint64_t> size_limit;

  /// New shapes for inputs. A dimension may have a size, a name or neither. If the old batch is
  /// baked into nodes, they are rewritten, and the model is run to prove that right.
  std::map<std::string, std::vector<Dimension>> input_shapes;

  /// Values for inputs, as `make_inputs_constant` takes them.
  TensorMap constant_inputs;

  /// Other tensors to be the outputs, or "mark all".
  std::vector<std::string> outputs;
  std::vector<std::string> exclude_outputs;

  /// Its runtime evaluates the constants too, always on the CPU.
  TypeSearch types;
  Execution execution;
};

struct FoldReport {
  /// A node that reads only constants, or that nothing uses, and stays.
  struct Left {
    std::string node;
    std::string reason;
  };

  uint64_t nodes_before = 0;  ///< Subgraphs included.
  uint64_t nodes_after = 0;
  uint64_t constants = 0;
  uint64_t shapes = 0;
  uint64_t branches = 0;
  uint64_t identities = 0;
  uint64_t affine = 0;
  uint64_t dead_nodes = 0;
  uint64_t duplicates = 0;    ///< Initializers, not nodes.
  TensorMap constant_inputs;  ///< In their inputs' types.
  uint64_t freed_batch =
      0;  ///< Nodes that had the old batch in them. If any, that was proved right.
  std::vector<Left> left;
  std::vector<std::string> warnings;
};

/// Simplifies the main graph and its subgraphs, in time linear in the graph. Rearranged, cast and
/// scaled weights stay lazy; other results are computed one node at a time and kept in a temporary
/// file. If it throws, the model may be half changed.
FoldReport fold(Model& model, const FoldOptions& options = {});

}  // namespace graftwork
