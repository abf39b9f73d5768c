#pragma once

#include <unordered_map>
#include <vector>

#include "internal/analysis/evaluation.h"
#include "surgery/casting/signature.h"

namespace graftwork::casting {

/// A sorted model with the element type of each value. Where inference finds none, as after a
/// plugin or one of ONNX Runtime's operators, a port takes the type of another in its group.
/// Valid until the model is edited.
class TypedModel {
 public:
  explicit TypedModel(const Model& model);

  const Model& model() const { return *model_; }
  const Fact& fact(const Value* value) const { return facts_.fact(value); }

  /// Undefined for null, for a value that is no tensor, and where it is not known.
  DType dtype_of(const Value* value) const;

  /// The nodes of all graphs. Each comes after those that it reads from and its subgraphs' nodes.
  const std::vector<const Node*>& nodes() const { return nodes_; }

 private:
  void list_nodes(const Graph& graph);
  void share_types(const Node& node);

  const Model* model_;
  Evaluation facts_;
  std::vector<const Node*> nodes_;
  std::unordered_map<const Value*, DType> shared_types_;
};

}  // namespace graftwork::casting
