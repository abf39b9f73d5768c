#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/sparse/dense_view.h"
#include "graftwork/tensor/measure.h"

namespace graftwork {

struct Change {
  enum class Kind : uint8_t { Added, Removed, Changed };

  Kind kind = Kind::Changed;

  /// "model", "opset", "metadata", "input", "output", "function", "node", "tensor",
  /// "declaration" (of an inner value's type) or "config".
  std::string part;
  std::string name;  ///< Inside a subgraph or a function, after the names of those.
  std::string detail;
  std::optional<Difference> values;      ///< For a tensor whose values were compared.
  std::optional<double> relative_error;  ///< For a quantized one: the error's norm over its own.
};

struct DiffReport {
  std::vector<Change> changes;
  uint64_t same_nodes = 0;
  uint64_t same_tensors = 0;
};

/// Nodes pair up by name, or by their first output if they have no name of their own. Tensors pair
/// up by name and are compared by value, a chunk at a time, wherever the files keep them.
DiffReport diff_models(const Model& before, const Model& after, const Execution& execution = {});

/// Compares the dense tensors, how each is stored, the metadata and config.json. If the two are
/// quantized in different ways, or only one is, it compares the values that they stand for.
DiffReport diff_checkpoints(const DenseView& before, const DenseView& after,
                            const Execution& execution = {});

}  // namespace graftwork
