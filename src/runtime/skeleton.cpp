#include "runtime/skeleton.h"

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/runtime/repeats.h"

namespace graftwork {
namespace {

constexpr uint64_t kMostBytesKept = 1024;
constexpr uint64_t kMostBytesKeptOfAList = 1 << 16;  // Sizes and axes decide the shapes.

bool is_left_out(const Tensor& tensor) {
  const bool is_a_list = is_integer(tensor.dtype()) && tensor.shape().size() <= 1;
  return !tensor.is_readable() ||
         tensor.byte_size() > (is_a_list ? kMostBytesKeptOfAList : kMostBytesKept);
}

const Tensor* constant_of(const Value& value) {
  if (value.initializer() != nullptr) {
    return &value.initializer()->tensor;
  }
  const Node* const node = value.producer();
  const Attribute* const attribute =
      node != nullptr && node->is("Constant") ? node->attribute("value") : nullptr;
  const Constant* const constant = attribute != nullptr ? attribute->get<Constant>() : nullptr;
  return constant != nullptr ? &constant->tensor : nullptr;
}

Value& add_input_like(const Tensor& tensor, Graph& main, const std::string& name) {
  return main.add_input(name, ValueType::tensor(tensor.dtype(), tensor.shape()));
}

Value& add_random_like(const Tensor& tensor, Graph& graph, const std::string& name,
                       NameSupply& names) {
  Node& random = graph.append({.type = "RandomUniform"}, {}, {names.fresh(name)});
  random.add_attribute({.name = "shape", .value = tensor.shape()});
  Node& cast = graph.append({.type = "Cast"}, {random.output(0)}, {name});
  cast.add_attribute({.name = "to", .value = static_cast<int64_t>(tensor.dtype())});
  return *cast.output(0);
}

/// The name passes to the stand-in where it can, for the runtime's messages.
void replace_constant(Value& constant, Value* stand_in, NameSupply& names) {
  Graph& graph = constant.graph();
  if (is_graph_output(constant) && &stand_in->graph() != &graph) {
    // A subgraph may not return an outer value as it is.
    stand_in =
        graph.append({.type = "Identity"}, {stand_in}, {names.fresh(constant.name())}).output(0);
  }
  const std::string name = constant.name();
  constant.replace_uses_with(*stand_in);
  if (constant.producer() != nullptr) {
    graph.erase(*constant.producer());
  } else {
    graph.erase(constant);
  }
  if (&stand_in->graph() == &graph) {
    graph.rename(*stand_in, name);
  }
}

void leave_out_constants(Graph& root, bool takes_inputs, NameSupply& names) {
  for (Graph* const graph : graphs_within(root)) {
    for (Value* const value : graph->values()) {
      const Tensor* const tensor = constant_of(*value);
      if (tensor == nullptr || !is_left_out(*tensor) || (value->is_input() && graph != &root)) {
        continue;
      }
      const std::string name = names.fresh(value->name());
      Value& stand_in = takes_inputs ? add_input_like(*tensor, root, name)
                                     : add_random_like(*tensor, *graph, name, names);
      replace_constant(*value, &stand_in, names);
    }
  }
}

}  // namespace

Model make_skeleton(const Model& model, size_t most_nodes) {
  Model skeleton =
      model.graph->node_count() > most_nodes ? without_repeats(model) : copy_model(model);
  skeleton.origin.staged_path = nullptr;
  NameSupply names(skeleton);
  leave_out_constants(*skeleton.graph, /*takes_inputs=*/true, names);
  for (Function& function : skeleton.functions) {
    leave_out_constants(*function.body, /*takes_inputs=*/false, names);
  }
  return skeleton;
}

}  // namespace graftwork
