#include <algorithm>

#include "graftwork/graph/edit.h"
#include "graph_parts.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::python {
namespace {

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

Snapshot<NodeHandle> nodes_of(const GraphHandle& graph) {
  std::vector<NodeHandle> nodes;
  for (Node& node : graph->nodes()) {
    nodes.push_back({graph.model, &node});
  }
  return snapshot(nodes);
}

Snapshot<ValueHandle> initializers_of(const GraphHandle& graph) {
  std::vector<Value*> values = graph->values();
  std::erase_if(values, [](const Value* value) { return value->initializer() == nullptr; });
  return snapshot(handles_to(values, graph.model));
}

/// Everything is checked before the graph is touched.
NodeHandle add_node(const GraphHandle& graph, const std::string& type,
                    const std::vector<GraphOperand>& inputs,
                    const std::vector<std::string>& outputs, const PythonAttributes& attributes,
                    const std::string& name, const std::string& domain) {
  const Operator op = {type, domain};
  std::vector<Attribute> settings;
  for (const auto& [key, value] : attributes) {
    settings.push_back(to_attribute_of(op, *graph.model, key, value));
  }
  for (const std::string& output : outputs) {
    const Value* const taken = graph->find_value(output);
    if (!output.empty() &&
        ((taken != nullptr && taken->is_defined()) || std::ranges::count(outputs, output) > 1)) {
      throw misuse("the output name '" + output + "' is taken");
    }
  }
  const std::vector<Value*> operands = to_operands(inputs, graph);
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
  graph.model->begin_edit(node);  // Its outputs may have users already.
  return {graph.model, &node};
}

void add_output(const GraphHandle& graph, const ValueLike& output, nb::handle dtype,
                const std::optional<Sizes>& shape) {
  Value& value = find_visible(output, graph);
  if (&value.graph() != &*graph) {
    throw misuse("an output must be of the graph itself; pass it through an Identity");
  }
  ValueType type = graph.model->type_of(value);
  if (!dtype.is_none() || shape) {
    const ValueType given = to_type(dtype, shape);
    type = {.dtype = dtype.is_none() ? type.dtype : given.dtype,
            .shape = shape ? given.shape : type.shape};
  }
  if (type.other.empty() &&
      (type.dtype == DType::Undefined || (!type.shape && graph->parent() == nullptr))) {
    throw misuse(describe("tensor", value.name()) + " needs a dtype and a shape");
  }
  graph.edited().add_output(value, type);
}

void remove_output(const GraphHandle& graph, const ValueLike& output) {
  const Value& value = find_visible(output, graph);
  const auto place = std::ranges::find(graph->outputs(), &value);
  if (place == graph->outputs().end()) {
    throw misuse(describe("tensor", value.name()) + " is not an output of that graph");
  }
  graph.edited().remove_output(place - graph->outputs().begin());
}

void remove_input(const GraphHandle& graph, const ValueLike& input) {
  Value& value = find_visible(input, graph);
  if (!value.is_input() || &value.graph() != &*graph) {
    throw misuse(describe("tensor", value.name()) + " is not an input of that graph");
  }
  if (!value.uses().empty() && value.initializer() == nullptr) {
    const Node& user = *value.uses().front().node;
    throw misuse(describe("tensor", value.name()) + " is still used by " +
                 (&user == &user.graph().results() ? "an output" : describe(user)));
  }
  graph.model->begin_edit(value);
  separate_initializers_from_inputs(*graph.model);
  graph->unmark_input(value);
  if (value.uses().empty()) {
    graph->erase(value);
  }
}

size_t remove_unused(const GraphHandle& graph, bool inputs) {
  graph.model->begin_edit(*graph);
  sort_nodes(*graph.model);
  const size_t erased = remove_dead_nodes(*graph);
  for (const ValueHandle& input : handles_to(graph->inputs(), graph.model)) {
    if (inputs && input->uses().empty()) {
      remove_input(graph, input);
    }
  }
  return erased;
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
           "An input is a value, a name, an array or None. The order of nodes does not matter. An "
           "output may be \"\", or one that an erased node has left in use.")
      .def("add_output", add_output, "value"_a, "dtype"_a = nb::none(), "shape"_a = nb::none(),
           "What is not given of its type is inferred.")
      .def("remove_input", remove_input, "value"_a,
           "It must be unused, or have a default, which then becomes a constant.")
      .def("remove_output", remove_output, "value"_a)
      .def("clear_outputs", [](const GraphHandle& self) { self.edited().clear_outputs(); })
      .def(
          "erase",
          [](const GraphHandle& self, const NodeLike& which) {
            const NodeHandle node = {self.model, &find_node(which, self)};
            node->graph().erase(node.edited());
          },
          "node"_a)
      .def("remove_unused", remove_unused, nb::kw_only(), "inputs"_a = false,
           "Sorts the nodes, erases what no output needs, and returns the number of nodes erased. "
           "Unused inputs go only if asked.");
}

}  // namespace

void bind_graph(nb::module_& module) {
  auto value = bind_handle<Value>(module, "Value", "A tensor that flows through a graph.");
  auto node = bind_handle<Node>(module, "Node", "An operator with its inputs and outputs.");
  auto graph = bind_handle<Graph>(
      module, "Graph",
      "Nodes and values. Its tuples are snapshots, so it may be edited in a loop.");
  bind_value(value);
  bind_node(node);
  graph.def_prop_ro("nodes", nodes_of)
      .def_prop_ro(
          "inputs",
          [](const GraphHandle& self) { return snapshot(handles_to(self->inputs(), self.model)); })
      .def_prop_ro(
          "outputs",
          [](const GraphHandle& self) { return snapshot(handles_to(self->outputs(), self.model)); })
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
