#pragma once

#include <nanobind/typing.h>

#include "values.h"

// What the bindings of values, nodes and graphs share.
namespace graftwork::python {

using GraphHandle = Handle<Graph>;
using NodeHandle = Handle<Node>;
using ValueHandle = Handle<Value>;

/// A node or its name.
using NodeLike = std::variant<NodeHandle, std::string>;

/// A value or its name.
using ValueLike = std::variant<ValueHandle, std::string>;

/// As `ValueLike`, or an array. None and "" are an optional input left out.
using GraphOperand = nb::handle;

/// A tuple, since a list would let an edit of the copy pass for an edit of the graph.
template <typename T>
using Snapshot = nb::typed<nb::tuple, T, nb::ellipsis>;

template <typename T>
Snapshot<T> snapshot(const std::vector<T>& items) {
  return nb::borrow<Snapshot<T>>(nb::tuple(nb::cast(items)));
}

/// Throws unless `user` can see it: a graph sees its own values and those of the graphs around it.
Value& find_visible(const ValueLike& value, const GraphHandle& user);

/// An array becomes an initializer of `user`. Nothing is added unless all are valid.
std::vector<Value*> to_operands(const std::vector<GraphOperand>& operands, const GraphHandle& user);

Node& find_node(const NodeLike& node, const GraphHandle& graph);

/// Python has one kind of list and writes 2 for 2.0, so the operator's schema decides.
Attribute to_attribute_of(const Operator& op, const Model& model, const std::string& name,
                          nb::handle value);

void bind_value(nb::class_<ValueHandle>& value);
void bind_node(nb::class_<NodeHandle>& node);

}  // namespace graftwork::python
