#include "convert/switch_structure.h"

#include <algorithm>

#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::convert {
namespace {

bool is(const Node* node, std::string_view type) {
  return node != nullptr && node->op.type == type;
}

std::vector<const Node*> users_of(const Value& value, std::string_view type) {
  std::vector<const Node*> users;
  for (const Use& use : value.uses()) {
    if (is(use.node, type)) {
      users.push_back(use.node);
    }
  }
  return users;
}

const Value* without_identities(const Value* value) {
  while (is(value->producer(), "Identity")) {
    value = value->producer()->input(0);
  }
  return value;
}

bool closes_a_loop(const Node& merge) {
  return std::ranges::any_of(
      merge.inputs(), [](const Value* input) { return is(input->producer(), "NextIteration"); });
}

}  // namespace

SwitchStructure::SwitchStructure(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), tf::is_flow_control)) {
    return;
  }
  const std::vector<Node*> order = tf::execution_order(graph);
  depths_ = tf::nesting_depths(order);
  for (const Node* const node : order) {
    if (is(node, "Enter")) {
      add_enter(*node);
    } else if (is(node, "Merge") && !closes_a_loop(*node) && node->inputs().size() == 2) {
      add_merge(*node);
    }
  }
}

const Conditional* SwitchStructure::conditional_of(const Node& merge) const {
  const auto found = merges_.find(&merge);
  if (found == merges_.end()) {
    return nullptr;
  }
  const Conditional& conditional = *found->second;
  const auto is_steered_alike = [&](const Node* node) {
    return without_identities(node->input(1)) == conditional.predicate;
  };
  return std::ranges::all_of(conditional.switches, is_steered_alike) ? &conditional : nullptr;
}

const Frame* SwitchStructure::frame_of(const Node& exit) const {
  const auto found = exits_.find(&exit);
  return found == exits_.end() ? nullptr : found->second;
}

void SwitchStructure::add_enter(const Node& enter) {
  Frame& frame = frames_[enter.attribute_or<std::string>("frame_name", "")];
  if (enter.attribute_or<int64_t>("is_constant", 0) != 0) {
    frame.invariants.push_back(&enter);
    return;
  }
  for (const Node* const merge : users_of(*enter.output(0), "Merge")) {
    if (!closes_a_loop(*merge) || merge->inputs().size() != 2) {
      continue;
    }
    const Node& back = *merge->input(merge->input(0) == enter.output(0) ? 1 : 0)->producer();
    Frame::Variable variable = {enter.input(0), back.input(0), {merge->output(0)}};
    for (const Node* const gate : users_of(*merge->output(0), "Switch")) {
      if (!is(gate->input(1)->producer(), "LoopCond")) {
        continue;
      }
      frame.condition = gate->input(1)->producer()->input(0);
      variable.current.push_back(gate->output(1));
      for (const Node* const exit : users_of(*gate->output(0), "Exit")) {
        variable.last.push_back(exit->output(0));
        exits_.emplace(exit, &frame);
      }
    }
    frame.variables.push_back(std::move(variable));
  }
}

void SwitchStructure::absorb(Conditional& other, Conditional& into) {
  Conditional* last = &other;
  while (absorbed_by_.contains(last)) {
    last = absorbed_by_.at(last);
  }
  if (last == &into) {
    return;
  }
  absorbed_by_.emplace(last, &into);
  std::ranges::move(last->switches, std::back_inserter(into.switches));
  for (const Conditional::Result& result : last->results) {
    into.results.push_back(result);
    merges_[result.merge] = &into;
  }
}

/// Walks back from one input of a Merge to the Switches, and returns the side of them that it is
/// on. Merges that share a node are one conditional, so that the node runs once.
std::optional<bool> SwitchStructure::explore(const Value& result, int depth,
                                             Conditional& conditional) {
  std::optional<bool> side;
  std::vector<Owner*> met;
  std::vector<std::pair<const Node*, const Value*>> pending = {{result.producer(), &result}};
  while (!pending.empty()) {
    const auto [node, value] = pending.back();
    pending.pop_back();
    if (node == nullptr || depths_[node] <= depth) {
      continue;
    }
    const bool is_entrance = is(node, "Switch") && depths_[node] == depth + 1 &&
                             !is(node->input(1)->producer(), "LoopCond");
    if (is_entrance) {
      conditional.switches.push_back(node);
      side = value != nullptr ? std::optional(value == node->output(1)) : side;
      continue;
    }
    const auto [entry, is_new] = owners_.try_emplace({depth, node}, Owner{&conditional});
    if (!is_new) {
      absorb(*entry->second.conditional, conditional);
      side = side ? side : entry->second.side;
      continue;
    }
    met.push_back(&entry->second);
    for (const Value* const input : node->inputs()) {
      pending.emplace_back(input->producer(), input);
    }
    for (const Node* const earlier : node->control_inputs()) {
      pending.emplace_back(earlier, nullptr);
    }
  }
  for (Owner* const owner : met) {
    owner->side = side;
  }
  return side;
}

void SwitchStructure::add_merge(const Node& merge) {
  Conditional& conditional = conditionals_.emplace_back();
  const std::optional<bool> first = explore(*merge.input(0), depths_[&merge], conditional);
  const std::optional<bool> second = explore(*merge.input(1), depths_[&merge], conditional);
  if (!conditional.switches.empty()) {
    conditional.predicate = without_identities(conditional.switches.front()->input(1));
  }
  if (first && second && first != second) {
    conditional.results.push_back({&merge, *first ? 0U : 1U});
    merges_[&merge] = &conditional;
  }
}

}  // namespace graftwork::convert
