#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Copies nodes and graphs, within a model or to another. Tensors are shared, not read.
class GraphCopier {
 public:
  /// The name for the copy of a value. By default, its own.
  std::function<std::string(const std::string&)> value_name;

  /// The name for the copy of a node that goes into the given graph. By default, its own.
  std::function<std::string(const std::string&, const Graph&)> node_name;

  /// What becomes of an attribute that refers to a function's. By default it stays a reference.
  std::function<std::optional<Attribute>(const Attribute&)> resolve_reference;

  /// For a copy of the function's body that reads the call's inputs and has the call's attributes.
  static GraphCopier for_call(const Node& call, const Function& function);

  /// Copies will use `replacement` where the originals use `original`.
  void bind(const Value& original, Value* replacement) { copies_[&original] = replacement; }

  /// The copy of a value, or what it is bound to. Any other value stands for itself.
  Value* copy_of(Value* original) const;

  /// With its type and initializer, but neither as an input nor with a producer.
  Value& copy_value(const Value& value, Graph& into);

  Node& copy_node(const Node& node, Graph& into, Node* before = nullptr);

  /// Copies the nodes, and the values that are not bound.
  void copy_body(const Graph& graph, Graph& into, Node* before = nullptr);

  /// Fills an empty graph: as `copy_body`, and the inputs and outputs too.
  void copy_graph(const Graph& graph, Graph& into);

  Function copy_function(const Function& function);

 private:
  Attribute copy_attribute(Attribute attribute, Graph& into);

  std::unordered_map<const Value*, Value*> copies_;
};

/// O(graph): the weights stay where they are.
Model copy_model(const Model& model);

}  // namespace graftwork
