#include <algorithm>
#include <set>

#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"
#include "values.h"

namespace graftwork::python {
namespace {

using GraphHandle = Handle<Graph>;
using NodeHandle = Handle<Node>;
using ValueHandle = Handle<Value>;
using Ports = std::vector<std::optional<ValueHandle>>;

template <typename T>
nb::class_<Handle<T>> bind_handle(nb::module_& module, const char* name, const char* doc) {
  return nb::class_<Handle<T>>(module, name, doc)
      .def("__eq__",
           [](const Handle<T>& self, nb::handle other) {
             return nb::isinstance<Handle<T>>(other) && self == nb::cast<Handle<T>>(other);
           })
      .def("__hash__", [](const Handle<T>& self) { return std::hash<T*>()(self.object); })
      .def_prop_ro("is_erased", [](const Handle<T>& self) { return self.object->is_erased(); });
}

Ports ports_of(std::span<Value* const> values, const ModelPtr& model) {
  Ports ports;
  for (Value* const value : values) {
    ports.push_back(handle_to(value, model));
  }
  return ports;
}

/// A graph sees its own values and those of the graphs around it.
Value* operand_of(const std::optional<ValueHandle>& value, const Graph& user,
                  const ModelPtr& model) {
  if (!value) {
    return nullptr;
  }
  for (const Graph* graph = &user; graph != nullptr; graph = graph->parent()) {
    if (&value->in(model).graph() == graph) {
      return value->object;
    }
  }
  throw misuse(describe("tensor", (*value)->name()) + " is not visible from that graph");
}

ValueType type_of(const ValueHandle& value) {
  const std::optional<Tensor> tensor = fixed_tensor(*value, *value.model);
  return tensor ? ValueType::tensor(tensor->dtype(), tensor->shape()) : declared_type(*value);
}

std::vector<NodeHandle> users_of(const ValueHandle& value) {
  std::vector<NodeHandle> users;
  std::set<Node*> seen;
  for (const Use& use : value->uses()) {
    if (use.node != &use.node->graph().results() && seen.insert(use.node).second) {
      users.push_back({value.model, use.node});
    }
  }
  return users;
}

void set_tensor(const ValueHandle& value, nb::handle array) {
  Constant* const initializer = value.edited().initializer();
  if (initializer == nullptr) {
    throw misuse(describe("tensor", value->name()) + " is not an initializer");
  }
  *initializer = {.tensor = to_tensor(array), .placement = initializer->placement};
  if (value->type.is_known() && !value->is_input()) {
    value->type = type_of(value);
  }
}

void replace_uses(const ValueHandle& value, const ValueHandle& other,
                  const std::vector<NodeHandle>& but) {
  Value& replacement = *operand_of(other, value.edited().graph(), value.model);
  const std::vector<Use> uses(value->uses().begin(), value->uses().end());
  for (const auto& [node, slot] : uses) {
    if (std::ranges::find(but, node, &NodeHandle::object) == but.end()) {
      node->set_input(slot, &replacement);
    }
  }
}

void bind_value(nb::class_<ValueHandle>& value) {
  value
      .def_prop_rw(
          "name", [](const ValueHandle& self) { return self->name(); },
          [](const ValueHandle& self, const std::string& name) {
            self.edited().graph().rename(*self, name);
          })
      .def_prop_ro(
          "dtype", [](const ValueHandle& self) { return dtype_name(type_of(self)); },
          "As the model declares it, if it does.")
      .def_prop_ro("shape", [](const ValueHandle& self) { return sizes_of(type_of(self)); })
      .def_prop_ro("is_input", [](const ValueHandle& self) { return self->is_input(); })
      .def_prop_ro("is_output", [](const ValueHandle& self) { return is_graph_output(*self); })
      .def_prop_ro("producer",
                   [](const ValueHandle& self) { return handle_to(self->producer(), self.model); })
      .def_prop_ro("users", users_of, "Each once, those in subgraphs too.")
      .def_prop_ro(
          "tensor",
          [](const ValueHandle& self) {
            const Constant* const initializer = self->initializer();
            return initializer != nullptr ? initializer->tensor : fixed_tensor(*self, *self.model);
          },
          "The values of an initializer or a Constant node.")
      .def("set_tensor", set_tensor, "array"_a, "Gives an initializer other values.")
      .def("replace_uses_with", replace_uses, "other"_a, nb::kw_only(), "but"_a = nb::list(),
           "Moves the uses to `other`, a graph's outputs included, but for those of some nodes.")
      .def("__repr__",
           [](const ValueHandle& self) { return "<Value '" + self.object->name() + "'>"; });
}

/// Python has one kind of list and writes 2 for 2.0, so the schema decides.
Attribute fitted(const Operator& op, const Model& model, const std::string& name,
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

void set_input(const NodeHandle& node, size_t slot, const std::optional<ValueHandle>& value) {
  if (slot > node->inputs().size()) {
    throw misuse(describe(*node) + " has no input before that slot");
  }
  node.edited().set_input(slot, operand_of(value, node->graph(), node.model));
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
      .def("set_input", set_input, "slot"_a, "value"_a.none())
      .def_prop_ro(
          "attributes",
          [](const NodeHandle& self) {
            return nb::module_::import_("types").attr("MappingProxyType")(
                from_attributes(self->attributes(), self.model));
          },
          nb::sig("def attributes(self) -> collections.abc.Mapping[str, typing.Any]"))
      .def(
          "set_attribute",
          [](const NodeHandle& self, const std::string& name, nb::handle value) {
            self.edited().set_attribute(fitted(self->op, *self.model, name, value));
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

std::vector<NodeHandle> nodes_of(const GraphHandle& graph) {
  std::vector<NodeHandle> nodes;
  for (Node& node : graph->nodes()) {
    nodes.push_back({graph.model, &node});
  }
  return nodes;
}

std::vector<ValueHandle> initializers_of(const GraphHandle& graph) {
  std::vector<Value*> values = graph->values();
  std::erase_if(values, [](const Value* value) { return value->initializer() == nullptr; });
  return handles_to(values, graph.model);
}

/// Everything is checked before the graph is touched.
NodeHandle add_node(const GraphHandle& graph, const std::string& type, const Ports& inputs,
                    const std::vector<std::string>& outputs, const PythonAttributes& attributes,
                    const std::string& name, const std::string& domain) {
  const Operator op = {type, domain};
  std::vector<Value*> operands;
  for (const std::optional<ValueHandle>& input : inputs) {
    operands.push_back(operand_of(input, *graph, graph.model));
  }
  std::vector<Attribute> settings;
  for (const auto& [key, value] : attributes) {
    settings.push_back(fitted(op, *graph.model, key, value));
  }
  for (const std::string& output : outputs) {
    const Value* const taken = graph->find_value(output);
    if (!output.empty() &&
        ((taken != nullptr && taken->is_defined()) || std::ranges::count(outputs, output) > 1)) {
      throw misuse("the output name '" + output + "' is taken");
    }
  }
  Node& node = graph.edited().add_node(op, name);
  for (Value* const operand : operands) {
    node.set_input(node.inputs().size(), operand);
  }
  for (const std::string& output : outputs) {
    Value* value = graph->find_value(output);
    if (value == nullptr && !output.empty()) {
      value = &graph->add_value(output);
    }
    node.set_output(node.outputs().size(), value);
  }
  for (Attribute& attribute : settings) {
    node.add_attribute(std::move(attribute));
  }
  if (!is_default_domain(domain)) {
    import_domain(*graph.model, domain);
  }
  return {graph.model, &node};
}

void add_output(const GraphHandle& graph, const ValueHandle& value, nb::handle dtype,
                const std::optional<Sizes>& shape) {
  const ValueType type = dtype.is_none() ? type_of(value) : to_type(dtype, shape);
  if (type.other.empty() && (type.dtype == DType::Undefined || (!dtype.is_none() && !shape))) {
    throw misuse(describe("tensor", value->name()) + " needs a dtype and a shape");
  }
  if (&value.in(graph.model).graph() != &*graph) {
    throw misuse("an output must be of the graph itself; pass it through an Identity");
  }
  graph.edited().add_output(*value, type);
}

void bind_graph_edits(nb::class_<GraphHandle>& graph) {
  graph
      .def(
          "add_input",
          [](const GraphHandle& self, const std::string& name, nb::handle dtype,
             const Sizes& shape) {
            return ValueHandle{self.model, &self.edited().add_input(name, to_type(dtype, shape))};
          },
          "name"_a, "dtype"_a, "shape"_a)
      .def(
          "add_initializer",
          [](const GraphHandle& self, const std::string& name, nb::handle array) {
            separate_initializers_from_inputs(*self.model);
            return ValueHandle{self.model,
                               &self.edited().add_initializer(name, {.tensor = to_tensor(array)})};
          },
          "name"_a, "array"_a)
      .def("add_node", add_node, "op"_a, "inputs"_a, "outputs"_a, "attributes"_a = nb::dict(),
           nb::kw_only(), "name"_a = "", "domain"_a = "",
           "Order does not matter. An output may be \"\", or one that an erased node has left in "
           "use.")
      .def("add_output", add_output, "value"_a, "dtype"_a = nb::none(), "shape"_a = nb::none())
      .def("clear_outputs", [](const GraphHandle& self) { self.edited().clear_outputs(); })
      .def(
          "erase",
          [](const GraphHandle& self, const NodeHandle& node) {
            node.in(self.model).graph().erase(node.edited());
          },
          "node"_a)
      .def(
          "remove_unused",
          [](const GraphHandle& self) {
            self.model->begin_edit();
            sort_nodes(*self.model);
            return remove_dead_nodes(*self);
          },
          "Sorts the nodes, erases what no output needs, and returns the number of nodes erased.");
}

}  // namespace

void bind_graph(nb::module_& module) {
  auto value = bind_handle<Value>(module, "Value", "A tensor that flows through a graph.");
  auto node = bind_handle<Node>(module, "Node", "An operator with its inputs and outputs.");
  auto graph = bind_handle<Graph>(
      module, "Graph", "Nodes and values. Its lists are snapshots, so it may be edited in a loop.");
  bind_value(value);
  bind_node(node);
  graph.def_prop_ro("nodes", nodes_of)
      .def_prop_ro("inputs",
                   [](const GraphHandle& self) { return handles_to(self->inputs(), self.model); })
      .def_prop_ro("outputs",
                   [](const GraphHandle& self) { return handles_to(self->outputs(), self.model); })
      .def_prop_ro("initializers", initializers_of)
      .def(
          "find_node",
          [](const GraphHandle& self, const std::string& name) {
            return handle_to(self->find_node(name), self.model);
          },
          "name"_a)
      .def(
          "find_value",
          [](const GraphHandle& self, const std::string& name) {
            return handle_to(self->resolve(name), self.model);
          },
          "name"_a);
  bind_graph_edits(graph);
}

}  // namespace graftwork::python
