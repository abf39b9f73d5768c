#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graftwork/graph/model.h"
#include "internal/formats/tensorflow/operators.h"

// TensorFlow's graphs in the IR.
//
// Each NodeDef is a node, constants included. A value of the main graph is named "node:port", and
// one of a function as the file has it, "node:output:index". A Placeholder that is an input of the
// model has no ports: it declares the graph's input of its name.
namespace graftwork::tf {

/// The attribute in which a variable's node holds its value from the checkpoint.
inline constexpr const char* kRestoredValue = "_restored_value";

/// Marks a node of a function whose operator is unknown, so that the order of its outputs is too.
inline constexpr const char* kUnknownOutputs = "_unknown_outputs";

/// The places in `Model::start_up`. A step that the model does not have names no node.
inline constexpr size_t kRestoringStep = 0;
inline constexpr size_t kInitializingStep = 1;

/// The nodes, each after those that it depends on but for the edges that close a loop.
std::vector<Node*> execution_order(const Graph& graph);

/// For each node of that order, how many of TensorFlow 1's loops and branches its results lie in.
std::unordered_map<const Node*, int> nesting_depths(const std::vector<Node*>& order);

/// The node that makes a value, or the Placeholder that declares it; null for a function's input.
Node* source_of(const Value& value);

/// Whether it is a Placeholder without ports.
bool declares_input(const Node& node);

/// The tensor of a Const; nothing for another value, or for null.
std::optional<Tensor> constant_value(const Value* value);

/// `Invalid` if it is not known.
Type type_of(const Value& value);

/// The type, with the shape if the file states one.
ValueType stated_type(const Value& value);

/// Adds a node of a known operator, with its outputs. The name is changed if it is taken.
Node& add_node(Graph& graph, const std::string& type, const std::string& name,
               const std::vector<Value*>& inputs, const std::vector<Attribute>& attributes,
               Node* before = nullptr);

/// Puts a node of another known operator in a node's place. It gets the name, the control edges,
/// and the uses of as many outputs as it has; any others must have none.
Node& replace_node(Node& node, const std::string& type, const std::vector<Value*>& inputs,
                   const std::vector<Attribute>& attributes);

/// The attributes of a Const.
std::vector<Attribute> constant_attributes(const Tensor& tensor, Type type);

/// The name of the value that a node of a known operator makes at that port.
std::string output_name(const Node& node, size_t port);

void clear_device(Node& node);
std::string device_of(const Node& node);

/// The roots, and the nodes that they depend on by data or, if `by_control`, by control too.
std::vector<Node*> nodes_needed_by(const std::vector<Node*>& roots, bool by_control = true);

/// Erases the nodes that neither an output nor one of the roots needs. The graph's inputs stay.
void remove_unneeded(Graph& graph, std::vector<Node*> roots);

/// The nodes that make the graph's outputs.
std::vector<Node*> output_nodes(const Graph& graph);

}  // namespace graftwork::tf
