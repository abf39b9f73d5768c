#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/graph/names.h"

// Edits that keep what a model computes.
namespace graftwork {

/// Verifies the model and puts the nodes of each graph in an order in which they can run.
void sort_nodes(Model& model);

/// The node of `graph` that is `node` or holds it in a subgraph; null if there is none.
Node* enclosing_node(Node* node, const Graph& graph);

/// The graphs that the node's attributes hold.
std::vector<Graph*> subgraphs_of(const Node& node);

/// The values that the node reads, each once: its inputs, then what its subgraphs capture.
std::vector<Value*> values_read_by(const Node& node);

/// An output that is left out counts as unused.
inline bool is_unused(const Value* value) { return value == nullptr || value->uses().empty(); }

bool is_graph_output(const Value& value);

/// What the model says of a value, among a graph's outputs or in its list of inner values.
const ValueType& declared_type(const Value& value);

/// Whether no subgraph that uses `value` hides `replacement` behind a value of the same name.
bool is_visible_to_users_of(const Value& replacement, const Value& value);

/// Erases the nodes and initializers that no output depends on, in subgraphs too, except the nodes
/// for which `has_effects` holds. The graphs must be sorted. Returns the number of nodes erased.
size_t remove_dead_nodes(Graph& graph, const std::function<bool(const Node&)>& has_effects = {});

/// The model's functions by the operator that calls them. Valid until the list is edited.
using FunctionTable = std::map<Operator, const Function*>;
FunctionTable function_table(const Model& model);

/// The functions that the graph calls, directly or not.
FunctionTable functions_called_by(Graph& graph, const FunctionTable& functions);

/// Moves the uses of `from`, or those that `moves` picks, to `to`. A model's output keeps its name:
/// `from` gets one from `fresh_name`, and `to` takes the old one. If `to` must keep its own, or
/// cannot be an output, an Identity of it stands in. Returns that Identity's result, or else `to`.
Value& redirect_uses(Value& from, Value& to,
                     const std::function<std::string(const std::string&)>& fresh_name,
                     const std::function<bool(const Use&)>& moves = {});

/// Erases a node that hands the input in `slot` to its output, unless a graph's interface or a name
/// that has two meanings needs it. Returns whether it did.
bool bypass_node(Node& node, const NameSupply& names, size_t slot = 0);

/// Replaces `node` with the nodes of `body`, one of its subgraphs, which takes no inputs.
void inline_subgraph(Node& node, const Graph& body, NameSupply& names);

/// Replaces a call with the function's body. The caller sees to the opsets.
void inline_function(Node& call, const Function& function, NameSupply& names);

/// Drops the shapes that are declared for inner values, which an edit may have made wrong.
void forget_inner_shapes(Graph& graph);

}  // namespace graftwork
