#pragma once

#include <memory>
#include <unordered_set>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {

/// The types in a model that is being edited, and may be unsorted or incomplete. A question infers
/// the nodes before its value that have no current result, so a pass that asks and edits from the
/// inputs to the outputs takes linear time. The model must outlive this object.
class InferenceOnDemand {
 public:
  explicit InferenceOnDemand(const Model& model);

  /// What cannot be inferred is left unknown.
  ValueType type_of(const Value& value);

  // Call one of these before each edit, and after adding a node.
  void forget(const Value& value);
  void forget(const Node& node);
  void forget(const Graph& graph);

 private:
  const Node* in_main_graph(const Node* node) const;
  void infer(const Node& node);

  const Model* model_;
  std::unique_ptr<Inference> facts_;
  std::unordered_set<const Node*> current_;  ///< Of the main graph; it has all that they read from.
};

}  // namespace graftwork
