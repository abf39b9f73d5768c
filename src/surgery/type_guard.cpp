#include "internal/surgery/type_guard.h"

#include "surgery/evaluation.h"
#include "surgery/interface.h"

namespace graftwork {
namespace {

using namespace surgery;

bool is_never_reached(const Node& node, const Evaluation& facts) {
  for (const Graph* graph = &node.graph(); graph->owner() != nullptr; graph = graph->parent()) {
    const Graph* const taken = facts.taken_branch(*graph->owner());
    if (taken != nullptr && taken != graph) {
      return true;
    }
  }
  return false;
}

void require_no_new_failure(const Model& model, const Evaluation& facts,
                            const std::unordered_set<const Node*>& failed_before) {
  for (const auto& [node, cause] : facts.failures()) {
    if (!failed_before.contains(node) && !is_never_reached(*node, facts)) {
      throw Error(ErrorCode::InvalidInput, "would be invalid after this change: " + cause,
                  model.origin.path(), describe(*node));
    }
  }
}

}  // namespace

TypeGuard::TypeGuard(Model& model) : model_(&model) {
  const Evaluation facts(model);
  for (const InferenceFailure& failure : facts.failures()) {
    failed_before_.insert(failure.node);
  }
}

void TypeGuard::check() {
  sort_nodes(*model_);
  require_no_new_failure(*model_, Evaluation(*model_), failed_before_);
}

void TypeGuard::refresh() {
  Graph& main = *model_->graph;
  sort_nodes(*model_);
  forget_inner_shapes(main);
  for (size_t index = 0; index < main.outputs().size(); ++index) {
    auto& shape = main.output_type(index).shape;
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
      (*shape)[axis].size.reset();
    }
  }
  const Evaluation facts(*model_);
  require_no_new_failure(*model_, facts, failed_before_);
  for (Graph* const graph : graphs_within(main)) {
    for (Value* const value : graph->values()) {
      if (value->type.is_known() && !value->is_input()) {
        value->type = merged(value->type, facts.fact(value).type);
      }
    }
    for (size_t index = 0; index < graph->outputs().size(); ++index) {
      ValueType& type = graph->output_type(index);
      type = merged(type, facts.fact(graph->outputs()[index]).type);
    }
  }
}

}  // namespace graftwork
