#include <set>

#include "callback.h"
#include "graftwork/graph/edit.h"
#include "graph_parts.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::python {
namespace {

Value& find_named(const std::string& name, const GraphHandle& user) {
  Value* const value = user->resolve(name);
  return value != nullptr ? *value : require_value(*user.model, name);
}

Snapshot<NodeHandle> users_of(const ValueHandle& value) {
  std::vector<NodeHandle> users;
  std::set<Node*> seen;
  for (const Use& use : value->uses()) {
    if (use.node != &use.node->graph().results() && seen.insert(use.node).second) {
      users.push_back({value.model, use.node});
    }
  }
  return snapshot(users);
}

void set_tensor(const ValueHandle& value, nb::handle array) {
  Constant* const initializer = value.edited().initializer();
  if (initializer == nullptr) {
    throw misuse(describe("tensor", value->name()) + " is not an initializer");
  }
  const Tensor tensor = to_tensor(array);
  *initializer = {.tensor = tensor, .placement = initializer->placement};
  if (value->type.is_known() && !value->is_input()) {
    value->type = ValueType::tensor(tensor.dtype(), tensor.shape());
  }
}

void replace_uses(const ValueHandle& value, GraphOperand other, const std::vector<NodeLike>& but) {
  const GraphHandle graph = {value.model, &value->graph()};
  std::set<const Node*> spared;
  for (const NodeLike& node : but) {
    spared.insert(&find_node(node, graph));
  }
  Value* const replacement = to_operands({other}, graph).front();
  if (replacement == nullptr) {
    throw misuse("a replacement must be a value, a name or an array");
  }
  redirect_uses(
      value.edited(), *replacement,
      [&](const std::string& name) { return value.model->fresh_name(name, *graph); },
      [&](const Use& use) {
        const Node* node = use.node;
        while (node != nullptr && !spared.contains(node)) {
          node = node->graph().owner();
        }
        return node == nullptr;
      });
}

}  // namespace

Value& find_visible(const ValueLike& value, const GraphHandle& user) {
  const auto* const name = std::get_if<std::string>(&value);
  Value& found =
      name != nullptr ? find_named(*name, user) : std::get<ValueHandle>(value).in(user.model);
  for (const Graph* graph = &*user; graph != nullptr; graph = graph->parent()) {
    if (&found.graph() == graph) {
      return found;
    }
  }
  throw misuse(describe("tensor", found.name()) + " is not visible from that graph");
}

std::vector<Value*> to_operands(const std::vector<GraphOperand>& operands,
                                const GraphHandle& user) {
  std::vector<Value*> values(operands.size());
  std::map<size_t, Tensor> arrays;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const GraphOperand operand = operands[slot];
    const bool is_name = nb::isinstance<nb::str>(operand);
    if (operand.is_none() || (is_name && nb::len(operand) == 0)) {
      continue;
    }
    if (is_name || nb::isinstance<ValueHandle>(operand)) {
      values[slot] = &find_visible(nb::cast<ValueLike>(operand), user);
    } else {
      arrays.emplace(slot, to_tensor(operand));
    }
  }
  for (const auto& [slot, tensor] : arrays) {
    Graph& graph = user.edited();
    separate_initializers_from_inputs(*user.model);
    values[slot] =
        &graph.add_initializer(user.model->fresh_name("constant", graph), {.tensor = tensor});
  }
  return values;
}

void bind_value(nb::class_<ValueHandle>& value) {
  value
      .def_prop_rw(
          "name", [](const ValueHandle& self) { return self->name(); },
          [](const ValueHandle& self, const std::string& name) {
            self.edited().graph().rename(*self, name);
          })
      .def_prop_ro(
          "dtype", [](const ValueHandle& self) { return dtype_name(self.model->type_of(*self)); },
          "Inferred if need be. None if it cannot be.")
      .def_prop_ro(
          "shape",
          [](const ValueHandle& self) {
            return call_back(helper("graftwork._snapshots", "frozen"),
                             sizes_of(self.model->type_of(*self)));
          },
          nb::sig("def shape(self) -> tuple[int | str | None, ...] | None"),
          "Each a size, a name or None. Inferred if need be; None if the rank cannot be.")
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
      .def("replace_uses_with", replace_uses, "other"_a, nb::kw_only(), "but"_a = nb::tuple(),
           "Moves the uses to `other`, but for those of some nodes. A model's output keeps its "
           "name.")
      .def("__repr__",
           [](const ValueHandle& self) { return "<Value '" + self.object->name() + "'>"; });
}

}  // namespace graftwork::python
