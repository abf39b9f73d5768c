#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

/// The name of a tensor of the main graph, or a constant. An empty name is an optional input left
/// out.
using NodeInput = std::variant<std::string, Tensor>;

struct InsertOptions {
  Operator op;
  std::string name;

  /// A constant takes the type that the operator wants there, most often its other operand's. Texts
  /// such as "0.5" are read as numbers.
  std::vector<NodeInput> inputs;

  /// The node takes these over from their producers. One that is also an input keeps its producer,
  /// and its users get the node's result. Those after the first may be new.
  std::vector<std::string> outputs;

  /// For a standard operator, whole numbers become floats and single values lists as it requires.
  std::vector<Attribute> attributes;
};

struct InsertReport {
  std::string node;
  std::vector<std::string> outputs;  ///< The names that the node's results have.
  uint64_t removed_nodes = 0;
};

/// Adds one node, and removes those that are no longer needed. Throws if the node breaks its
/// schema, closes a cycle or gives its users a type that they cannot take; the model may then be
/// half changed.
InsertReport insert_node(Model& model, const InsertOptions& options);

}  // namespace graftwork
