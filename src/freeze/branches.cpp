#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "freeze/context.h"

namespace graftwork::freezing {
namespace {

using namespace tf;

std::optional<int64_t> constant_choice(const Value* value) {
  const std::optional<Tensor> tensor = constant_value(value);
  if (!tensor || !tensor->shape().empty() ||
      (tensor->dtype() != DType::Bool && tensor->dtype() != DType::Int32)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(tensor->leading_numbers(1).front());
}

/// What steered a node still decides when it runs.
void inherit_control_inputs(Node& node, const Value& steering) {
  for (Node* const earlier : steering.producer()->control_inputs()) {
    node.add_control_input(*earlier);
  }
}

bool call_taken_branch(Node& node) {
  const bool is_if = is_any_of(node, {"If", "StatelessIf"});
  const std::optional<int64_t> choice = is_if || is_any_of(node, {"Case", "StatelessCase"})
                                            ? constant_choice(node.input(0))
                                            : std::nullopt;
  if (!choice) {
    return false;
  }
  const char* const if_branch = *choice != 0 ? "then_branch" : "else_branch";
  const Attribute* const branches = node.attribute(is_if ? if_branch : "branches");
  const std::vector<std::string> names =
      branches != nullptr ? functions_in(*branches) : std::vector<std::string>();
  if (names.empty() || node.attribute("Tin") == nullptr || node.attribute("Tout") == nullptr) {
    return false;
  }
  // A Case takes its last branch for any index that it has none for.
  const size_t index = std::min(static_cast<size_t>(is_if ? 0 : *choice), names.size() - 1);
  inherit_control_inputs(node, *node.input(0));
  replace_node(
      node, "StatefulPartitionedCall", {node.inputs().begin() + 1, node.inputs().end()},
      {*node.attribute("Tin"), *node.attribute("Tout"), function_attribute("f", *branches, index)});
  return true;
}

/// A Switch sends its input one way, and what depends on the other is dead up to a Merge.
class DeadBranchRemover {
 public:
  explicit DeadBranchRemover(const Scope& scope) : scope_(&scope) {}

  size_t run() && {
    for (Node* const node : execution_order(*scope_->graph)) {
      visit(*node);
    }
    const auto is_dead = [&](const Value* value) { return dead_values_.contains(value); };
    const auto has_died = [&](const Node* node) { return dead_nodes_.contains(node); };
    if (switches_.empty() || is_unsure_ || std::ranges::any_of(scope_->graph->outputs(), is_dead) ||
        std::ranges::any_of(scope_->root_nodes(), has_died)) {
      return 0;
    }
    for (Node* const merge : merges_) {
      resolve_merge(*merge);
    }
    for (Node& node : scope_->graph->nodes()) {
      if (has_died(&node)) {
        scope_->graph->erase(node);
      }
    }
    for (const auto& [node, port] : switches_) {
      resolve_switch(*node, port);
    }
    return switches_.size();
  }

 private:
  size_t count_live_inputs(const Node& node) const {
    return std::ranges::count_if(node.inputs(),
                                 [&](const Value* input) { return !dead_values_.contains(input); });
  }

  bool dies(const Node& node) const {
    if (plain_operator(node) != "Merge") {
      return count_live_inputs(node) != node.inputs().size() ||
             std::ranges::any_of(node.control_inputs(),
                                 [&](const Node* each) { return dead_nodes_.contains(each); });
    }
    return std::ranges::all_of(node.inputs(), [&](const Value* input) {
      const Node* const source = input->producer();
      return dead_values_.contains(input) ||
             (source != nullptr && plain_operator(*source) == "NextIteration");
    });
  }

  void visit(Node& node) {
    const std::string_view type = plain_operator(node);
    if (dies(node)) {
      is_unsure_ = is_unsure_ || type == "ControlTrigger";
      dead_nodes_.insert(&node);
      dead_values_.insert(node.outputs().begin(), node.outputs().end());
    } else if (const auto choice =
                   type == "Switch" ? constant_choice(node.input(1)) : std::nullopt) {
      switches_.emplace_back(&node, *choice != 0 ? 1 : 0);
      dead_values_.insert(node.output(*choice != 0 ? 0 : 1));
    } else if (type == "Merge" && count_live_inputs(node) != node.inputs().size()) {
      is_unsure_ = is_unsure_ || count_live_inputs(node) != 1;
      merges_.push_back(&node);
    }
    // The dead side of a loop's back edge is met only after its Merge.
    is_unsure_ = is_unsure_ || (type == "NextIteration" && dead_nodes_.contains(&node) &&
                                std::ranges::any_of(node.output(0)->uses(), [&](const Use& use) {
                                  return !dead_nodes_.contains(use.node);
                                }));
  }

  static const char* identity_like(const Node& node) {
    return node.op.type.starts_with("Ref") ? "RefIdentity" : "Identity";
  }

  void resolve_merge(Node& merge) const {
    const auto live = std::ranges::find_if(
        merge.inputs(), [&](const Value* input) { return !dead_values_.contains(input); });
    Value* const index = merge.output(1);
    Node* position = nullptr;
    if (!index->uses().empty()) {
      const std::vector<double> number = {static_cast<double>(live - merge.inputs().begin())};
      position = &add_node(
          merge.graph(), "Const", merge.name() + "/value_index", {},
          constant_attributes(Tensor::from_numbers(DType::Int32, {}, number), Type::Int32));
      index->replace_uses_with(*position->output(0));
    }
    Node& identity = replace_node(merge, identity_like(merge), {*live},
                                  {type_attribute("T", type_in(merge, "T"))});
    if (position != nullptr) {
      position->add_control_input(identity);
    }
  }

  static void resolve_switch(Node& node, size_t port) {
    if (port != 0) {
      node.output(port)->replace_uses_with(*node.output(0));
    }
    inherit_control_inputs(node, *node.input(1));
    replace_node(node, identity_like(node), {node.input(0)},
                 {type_attribute("T", type_in(node, "T"))});
  }

  const Scope* scope_;
  std::unordered_set<const Node*> dead_nodes_;
  std::unordered_set<const Value*> dead_values_;
  std::vector<std::pair<Node*, size_t>> switches_;  ///< Each with its live port.
  std::vector<Node*> merges_;
  bool is_unsure_ =
      false;  ///< Whether the graph uses these nodes in a way that no conditional does.
};

}  // namespace

bool fold_branches(const Scope& scope, Context& context) {
  size_t count = 0;
  for (Node* const node : execution_order(*scope.graph)) {
    count += call_taken_branch(*node) ? 1 : 0;
  }
  count += DeadBranchRemover(scope).run();
  context.report.folded_branches += count;
  return count != 0;
}

}  // namespace graftwork::freezing
