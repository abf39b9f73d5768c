#include "internal/analysis/type_guard.h"

#include "internal/analysis/evaluation.h"
#include "internal/analysis/shapes.h"

namespace graftwork {
namespace {

void require_no_new_failure(const Model& model, const Evaluation& facts,
                            const std::unordered_set<const Node*>& failed_before) {
  for (const auto& [node, cause] : facts.failures()) {
    if (!failed_before.contains(node) && facts.may_run(*node)) {
      throw Error(ErrorCode::InvalidInput, "would be invalid after this change: " + cause,
                  model.origin.path(), describe(*node));
    }
  }
}

/// Inference takes such an operator's result to be as declared, whatever its input has become.
void require_no_stale_type(const Model& model, const Evaluation& facts,
                           const std::unordered_map<const Node*, DType>& passed_types) {
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Node& node : graph->nodes()) {
      const auto old = passed_types.find(&node);
      if (old == passed_types.end() || old->second == DType::Undefined) {
        continue;
      }
      const DType input = facts.fact(node.input(0)).type.dtype;
      if (input != DType::Undefined && input != old->second &&
          facts.fact(node.output(0)).type.dtype == old->second) {
        throw Error(ErrorCode::InvalidInput,
                    "would get " + name_of(input) +
                        " after this change, but its result is declared " + name_of(old->second) +
                        "; put a Cast before it",
                    model.origin.path(), describe(node));
      }
    }
  }
}

/// An input or output of a subgraph, with the shape that it declared.
struct InnerPort {
  ValueType* type = nullptr;
  const Value* value = nullptr;
  std::vector<Dimension> declared;
  bool is_stacked = false;  ///< By a Loop of the main graph, so that its shape never changes.
};

std::vector<InnerPort> list_inner_ports(const Model& model) {
  std::vector<InnerPort> ports;
  const auto add = [&](ValueType& type, const Value* value, bool is_stacked) {
    if (type.shape) {
      ports.push_back({&type, value, *type.shape, is_stacked});
    }
  };
  for (Graph* const graph : all_graphs(model)) {
    if (graph->owner() == nullptr) {
      continue;
    }
    for (Value* const input : graph->inputs()) {
      add(input->type, input, false);
    }
    const bool stacks = graph->parent() == model.graph.get() && graph->owner()->is("Loop");
    for (size_t index = 0; index < graph->outputs().size(); ++index) {
      add(graph->output_type(index), graph->outputs()[index],
          stacks && index + 1 >= graph->inputs().size());
    }
  }
  return ports;
}

/// Inference gives what a Loop carries no shape, since it may change. Yet runtimes need the shapes
/// of a body's ports, not least for the results of a Loop that never runs.
void restore_inner_ports(const Model& model, const std::vector<InnerPort>& ports) {
  if (ports.empty()) {
    return;
  }
  const Evaluation facts(model, {.first_iteration_only = true});
  for (const auto& [type, value, declared, is_stacked] : ports) {
    const ValueType& found = facts.fact(value).type;
    if (is_stacked && found.shape) {
      *type = with_inferred(*type, found);
      continue;
    }
    if (!type->shape && (!found.shape || found.shape->size() == declared.size())) {
      type->shape.emplace(declared.size());
    }
    // A size that held for every iteration, and still does for the first, is kept.
    const std::vector<Dimension> first = found.shape.value_or(std::vector<Dimension>());
    std::optional<std::vector<Dimension>>& shape = type->shape;
    if (!shape || shape->size() != declared.size() || first.size() != declared.size()) {
      continue;
    }
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (declared[axis].is_fixed() && declared[axis].size == first[axis].size) {
        (*shape)[axis] = declared[axis];
      }
    }
  }
}

}  // namespace

TypeGuard::TypeGuard(Model& model) : model_(&model) {
  const Evaluation facts(model);
  for (const InferenceFailure& failure : facts.failures()) {
    failed_before_.insert(failure.node);
  }
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Node& node : graph->nodes()) {
      if (node.op.domain == "com.microsoft" &&
          facts.fact(node.input(0)).type.dtype == facts.fact(node.output(0)).type.dtype) {
        passed_types_.emplace(&node, facts.fact(node.input(0)).type.dtype);
      }
    }
  }
}

void TypeGuard::check() {
  sort_nodes(*model_);
  require_no_new_failure(*model_, Evaluation(*model_), failed_before_);
}

void TypeGuard::refresh() {
  Graph& main = *model_->graph;
  sort_nodes(*model_);
  const std::vector<InnerPort> ports = list_inner_ports(*model_);
  forget_inner_shapes(main);
  for (const Function& function : model_->functions) {
    forget_inner_shapes(*function.body);
  }
  for (size_t index = 0; index < main.outputs().size(); ++index) {
    auto& shape = main.output_type(index).shape;
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
      (*shape)[axis].size.reset();
    }
  }
  const Evaluation facts(*model_);
  require_no_new_failure(*model_, facts, failed_before_);
  require_no_stale_type(*model_, facts, passed_types_);
  for (Graph* const graph : graphs_within(main)) {
    for (Value* const value : graph->values()) {
      if (value->type.is_known() && !value->is_input()) {
        value->type = with_inferred(declarable(value->type), facts.fact(value).type);
      }
    }
    for (size_t index = 0; index < graph->outputs().size(); ++index) {
      ValueType& type = graph->output_type(index);
      type = with_inferred(declarable(type), facts.fact(graph->outputs()[index]).type);
    }
  }
  restore_inner_ports(*model_, ports);
}

}  // namespace graftwork
