#include "callback.h"
#include "graph_parts.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::python {
namespace {

Snapshot<std::optional<ValueHandle>> ports_of(std::span<Value* const> values,
                                              const ModelPtr& model) {
  std::vector<std::optional<ValueHandle>> ports;
  for (Value* const value : values) {
    ports.push_back(handle_to(value, model));
  }
  return snapshot(ports);
}

void set_input(const NodeHandle& node, size_t slot, GraphOperand value) {
  if (slot > node->inputs().size()) {
    throw misuse(describe(*node) + " has no input before that slot");
  }
  Value* const operand = to_operands({value}, {node.model, &node->graph()}).front();
  node.edited().set_input(slot, operand);
}

}  // namespace

Node& find_node(const NodeLike& node, const GraphHandle& graph) {
  const auto* const name = std::get_if<std::string>(&node);
  if (name == nullptr) {
    return std::get<NodeHandle>(node).in(graph.model);
  }
  Node* const found = name->empty() ? nullptr : graph->find_node(*name);
  if (found == nullptr) {
    throw Error(ErrorCode::NotFound, "the graph has no node '" + *name + "'");
  }
  return *found;
}

Attribute to_attribute_of(const Operator& op, const Model& model, const std::string& name,
                          nb::handle value) {
  Attribute attribute = to_attribute(name, value);
  if (attribute.get<Graph*>() != nullptr) {
    throw misuse("a body is for a layer of its own network");
  }
  const std::optional<Schema> schema = Schema::find(op, model.opsets);
  if (const std::optional<AttributeValue> kind =
          schema ? schema->attribute_kind(name) : std::nullopt) {
    const bool is_array = attribute.get<Constant>() != nullptr && nb::hasattr(value, "tolist");
    const bool takes_numbers = !std::holds_alternative<std::monostate>(*kind);
    attribute.value = in_kind(
        is_array && takes_numbers ? to_attribute(name, value.attr("tolist")()) : attribute, *kind);
  }
  return attribute;
}

void bind_node(nb::class_<NodeHandle>& node) {
  node.def_prop_ro("name", [](const NodeHandle& self) { return self->name(); })
      .def_prop_rw(
          "op", [](const NodeHandle& self) { return self->op.type; },
          [](const NodeHandle& self, const std::string& type) { self.edited().op.type = type; })
      .def_prop_ro("domain", [](const NodeHandle& self) { return self->op.domain; })
      .def_prop_ro("graph",
                   [](const NodeHandle& self) { return GraphHandle{self.model, &self->graph()}; })
      .def_prop_ro(
          "inputs", [](const NodeHandle& self) { return ports_of(self->inputs(), self.model); },
          "None is an optional one left out.")
      .def_prop_ro("outputs",
                   [](const NodeHandle& self) { return ports_of(self->outputs(), self.model); })
      .def("set_input", set_input, "slot"_a, "value"_a.none(),
           "The value may be a name or an array.")
      .def_prop_ro(
          "attributes",
          [](const NodeHandle& self) {
            return call_back(helper("graftwork._snapshots", "frozen"),
                             from_attributes(self->attributes(), self.model));
          },
          nb::sig("def attributes(self) -> collections.abc.Mapping[str, typing.Any]"))
      .def(
          "set_attribute",
          [](const NodeHandle& self, const std::string& name, nb::handle value) {
            self.edited().set_attribute(to_attribute_of(self->op, *self.model, name, value));
          },
          "name"_a, "value"_a)
      .def(
          "remove_attribute",
          [](const NodeHandle& self, const std::string& name) {
            self.edited().remove_attribute(name);
          },
          "name"_a)
      .def("__repr__", [](const NodeHandle& self) {
        return "<Node " + format_operator(self.object->op) + " '" + self.object->name() + "'>";
      });
}

}  // namespace graftwork::python
