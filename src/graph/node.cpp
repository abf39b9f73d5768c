#include "graftwork/graph/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "graftwork/base/error.h"
#include "graftwork/graph/graph.h"
#include "graph/uses.h"

namespace graftwork {

bool Value::is_erased() const { return is_erased_ || graph_->is_erased(); }

void Value::replace_uses_with(Value& other) {
  while (&other != this && !uses_.empty()) {
    const Use use = uses_.back();
    use.node->set_input(use.slot, &other);
  }
}

std::string format_operator(const Operator& op) {
  return is_default_domain(op.domain) ? op.type : op.domain + "::" + op.type;
}

void Node::set_input(size_t slot, Value* value) {
  if (slot >= inputs_.size()) {
    inputs_.resize(slot + 1);
    use_positions_.resize(slot + 1);
  }
  // Uses by graphs' outputs come first, so that asking for one does not cost a search.
  const auto move_use = [&](Value& used, size_t place) {
    Use& other = used.uses_[place];
    std::swap(other.node->use_positions_[other.slot], use_positions_[slot]);
    std::swap(used.uses_[other.node->use_positions_[other.slot]], other);
  };
  const auto count_output_uses = [](const Value& used) -> size_t {
    return std::ranges::partition_point(used.uses_, is_use_as_output) - used.uses_.begin();
  };
  const bool is_output = this == &graph_->results();
  if (Value* const old = inputs_[slot]) {
    if (is_output) {
      move_use(*old, count_output_uses(*old) - 1);
    }
    move_use(*old, old->uses_.size() - 1);
    old->uses_.pop_back();
  }
  inputs_[slot] = value;
  if (value != nullptr) {
    const size_t place = is_output ? count_output_uses(*value) : value->uses_.size();
    use_positions_[slot] = static_cast<uint32_t>(value->uses_.size());
    value->uses_.push_back({.node = this, .slot = static_cast<uint32_t>(slot)});
    move_use(*value, place);
  }
}

void Node::set_output(size_t slot, Value* value) {
  if (slot < outputs_.size() && outputs_[slot] == value) {
    return;
  }
  if (value != nullptr) {
    graph_->require_undefined(*value);
    value->producer_ = this;
  }
  outputs_.resize(std::max(outputs_.size(), slot + 1));
  if (Value* const old = std::exchange(outputs_[slot], value)) {
    old->producer_ = nullptr;
  }
}

void Node::add_control_input(Node& earlier) {
  if (earlier.graph_ != graph_) {
    throw Error(ErrorCode::InvalidArgument, "a control input must be in the same graph", {},
                describe(*this));
  }
  control_inputs_.push_back(&earlier);
  earlier.control_users_.push_back(this);
}

void Node::clear_control_inputs() {
  for (Node* const earlier : std::exchange(control_inputs_, {})) {
    std::erase(earlier->control_users_, this);
  }
}

const Attribute* Node::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes_, name, &Attribute::name);
  return found == attributes_.end() ? nullptr : &*found;
}

void Node::adopt_subgraphs(const Attribute& attribute) {
  for (Graph* const subgraph : attribute.all<Graph*>()) {
    if (subgraph->parent_ != graph_ || (subgraph->owner_ != nullptr && subgraph->owner_ != this)) {
      throw Error(ErrorCode::InvalidArgument,
                  "a subgraph must come from add_subgraph of the node's graph, and have one node",
                  {}, describe(*this));
    }
    subgraph->owner_ = this;
  }
}

void Node::add_attribute(Attribute attribute) {
  adopt_subgraphs(attribute);
  attributes_.push_back(std::move(attribute));
}

void Node::set_attribute(Attribute attribute) {
  const auto old = std::ranges::find(attributes_, attribute.name, &Attribute::name);
  if (old == attributes_.end()) {
    add_attribute(std::move(attribute));
    return;
  }
  adopt_subgraphs(attribute);
  const std::span<Graph* const> kept = attribute.all<Graph*>();
  for (Graph* const subgraph : old->all<Graph*>()) {
    if (std::ranges::find(kept, subgraph) == kept.end()) {
      subgraph->erase_contents();
    }
  }
  *old = std::move(attribute);
}

void Node::remove_attribute(std::string_view name) {
  const auto old = std::ranges::find(attributes_, name, &Attribute::name);
  if (old != attributes_.end()) {
    set_attribute({.name = old->name});
    attributes_.erase(old);
  }
}

void Node::disconnect() {
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    set_input(slot, nullptr);
  }
  for (size_t slot = 0; slot < outputs_.size(); ++slot) {
    set_output(slot, nullptr);
  }
  clear_control_inputs();
  for (Node* const later : std::exchange(control_users_, {})) {
    std::erase(later->control_inputs_, this);
  }
  for (const Attribute& attribute : std::exchange(attributes_, {})) {
    for (Graph* const subgraph : attribute.all<Graph*>()) {
      subgraph->erase_contents();
    }
  }
  inputs_.clear();
  outputs_.clear();
}

std::string describe(const Node& node) {
  const std::string kind = format_operator(node.op) + " node";
  if (node.name().empty() && !node.outputs().empty() && node.outputs().front() != nullptr) {
    return fmt::format("the {} that makes '{}'", kind, node.outputs().front()->name());
  }
  return describe(kind, node.name());
}

}  // namespace graftwork
