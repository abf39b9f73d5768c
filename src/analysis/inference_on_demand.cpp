#include "internal/analysis/inference_on_demand.h"

#include "internal/analysis/evaluation.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork {

InferenceOnDemand::InferenceOnDemand(const Model& model)
    : model_(&model),
      facts_(std::make_unique<Evaluation>(
          model, EvaluationOptions{.trusts_names = true, .starts_empty = true})) {}

ValueType InferenceOnDemand::type_of(const Value& value) {
  const Node* const source =
      in_main_graph(value.producer() != nullptr ? value.producer() : value.graph().owner());
  if (source == nullptr) {
    return declared_type(value);
  }
  std::vector<std::pair<const Node*, bool>> pending = {{source, false}};
  while (!pending.empty()) {
    const auto [node, has_its_inputs] = pending.back();
    pending.pop_back();
    if (has_its_inputs) {
      infer(*node);
    } else if (node != nullptr && current_.insert(node).second) {
      pending.emplace_back(node, true);
      for (const Value* const input : values_read_by(*node)) {
        pending.emplace_back(input->producer(), false);
      }
    }
  }
  return declarable(facts_->fact(&value).type);
}

void InferenceOnDemand::forget(const Value& value) {
  forget(value.graph());
  for (const Use& use : value.uses()) {
    forget(*use.node);
  }
}

void InferenceOnDemand::forget(const Graph& graph) {
  if (graph.owner() != nullptr) {
    forget(*graph.owner());
  }
}

void InferenceOnDemand::forget(const Node& node) {
  std::vector<const Node*> pending;
  const auto add_users = [&](const Node& producer) {
    for (const Value* const output : producer.outputs()) {
      for (const Use& use : output != nullptr ? output->uses() : std::span<const Use>()) {
        pending.push_back(in_main_graph(use.node));
      }
    }
  };
  add_users(node);
  pending.push_back(in_main_graph(&node));
  while (!pending.empty()) {
    const Node* const next = pending.back();
    pending.pop_back();
    if (current_.erase(next) != 0) {
      add_users(*next);
    }
  }
}

const Node* InferenceOnDemand::in_main_graph(const Node* node) const {
  while (node != nullptr && &node->graph() != model_->graph.get()) {
    node = node->graph().owner();
  }
  return node;
}

void InferenceOnDemand::infer(const Node& node) {
  for (const Value* const input : values_read_by(node)) {
    if (input->producer() != nullptr) {
      continue;
    }
    if (const std::optional<Tensor> tensor = fixed_tensor(*input, *model_)) {
      facts_->assume(*input, *tensor);
    } else {
      facts_->assume(*input, input->is_input() ? input->type : ValueType());
    }
  }
  facts_->infer_new(node);
}

}  // namespace graftwork
