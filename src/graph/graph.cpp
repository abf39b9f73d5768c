#include "graftwork/graph/graph.h"

#include <absl/container/flat_hash_set.h>

#include <utility>

#include "graftwork/base/error.h"

namespace graftwork {
namespace {

Error defined_twice(std::string_view name) {
  return {ErrorCode::InvalidInput, "is defined more than once", {}, describe("tensor", name)};
}

}  // namespace

struct Graph::Names {
  /// Lets a set of values or nodes be searched by name.
  struct ByName {
    using is_transparent = void;

    static std::string_view key(std::string_view name) { return name; }
    static std::string_view key(const auto* named) { return named->name(); }

    size_t operator()(const auto& one) const { return absl::HashOf(key(one)); }
    bool operator()(const auto& one, const auto& other) const { return key(one) == key(other); }
  };

  absl::flat_hash_set<Value*, ByName, ByName> values;
  absl::flat_hash_set<Node*, ByName, ByName> first_nodes;
};

Graph::Graph(Graph* parent)
    : parent_(parent), names_(std::make_unique<Names>()), results_(*this, {}, {}) {}

Graph::~Graph() = default;

void Graph::reserve(size_t node_count) {
  names_->values.reserve(names_->values.size() + node_count);
  names_->first_nodes.reserve(names_->first_nodes.size() + node_count);
}

Graph::NodeIterator& Graph::NodeIterator::operator++() {
  // An erased node keeps its link forward, which leads back into the list.
  node_ = node_->next_;
  while (node_ != nullptr && node_->is_erased_) {
    node_ = node_->next_;
  }
  return *this;
}

void Graph::require_own(const Value& value) const {
  if (value.graph_ != this || value.is_erased_) {
    throw Error(ErrorCode::InvalidArgument, "is not a value of this graph", {},
                describe("tensor", value.name()));
  }
}

void Graph::require_undefined(const Value& value) const {
  require_own(value);
  if (value.is_defined()) {
    throw defined_twice(value.name());
  }
}

void Graph::require_free_name(const std::string& name) const {
  if (name.empty()) {
    throw Error(ErrorCode::InvalidInput, "an input, output or initializer has no name");
  }
  if (find_value(name) != nullptr) {
    throw defined_twice(name);
  }
}

Value& Graph::add_value(std::string name) {
  require_free_name(name);
  Value& value = values_.emplace_back(*this, std::move(name));
  names_->values.insert(&value);
  return value;
}

Value& Graph::add_input(std::string name, ValueType type) {
  Value& value = add_value(std::move(name));
  value.type = std::move(type);
  mark_input(value);
  return value;
}

Value& Graph::add_initializer(std::string name, Constant constant) {
  Value& value = add_value(std::move(name));
  value.initializer_ = std::make_unique<Constant>(std::move(constant));
  return value;
}

Value& Graph::add_sparse_initializer(SparseConstantPtr constant) {
  Value& value = add_value(constant->values.name);
  value.sparse_initializer_ = std::move(constant);
  return value;
}

void Graph::set_initializer(Value& value, Constant constant) {
  require_undefined(value);
  value.initializer_ = std::make_unique<Constant>(std::move(constant));
}

void Graph::set_initializer(Value& value, SparseConstantPtr constant) {
  require_undefined(value);
  value.sparse_initializer_ = std::move(constant);
}

void Graph::replace_initializer(Value& value, Constant constant) {
  require_own(value);
  value.sparse_initializer_.reset();
  value.initializer_ = std::make_unique<Constant>(std::move(constant));
}

void Graph::replace_initializer(Value& value, SparseConstantPtr constant) {
  require_own(value);
  value.initializer_.reset();
  value.sparse_initializer_ = std::move(constant);
}

void Graph::unmark_input(Value& value) {
  value.is_input_ = false;
  std::erase(inputs_, &value);
}

void Graph::clear_inputs() {
  for (Value* const input : std::exchange(inputs_, {})) {
    input->is_input_ = false;
  }
}

void Graph::mark_input(Value& value) {
  if (value.graph_ != this || value.is_input_ || value.producer_ != nullptr) {
    require_undefined(value);
  }
  value.is_input_ = true;
  inputs_.push_back(&value);
}

void Graph::rename(Value& value, std::string name) {
  if (name == value.name_) {
    return;
  }
  require_free_name(name);
  names_->values.erase(&value);
  value.name_ = std::move(name);
  names_->values.insert(&value);
}

void Graph::erase(Value& value) {
  if (value.graph_ != this || value.is_erased_ || !value.uses_.empty() ||
      value.producer_ != nullptr) {
    throw Error(ErrorCode::InvalidArgument, "is in use, or is not a value of this graph", {},
                describe("tensor", value.name()));
  }
  if (std::exchange(value.is_input_, false)) {
    std::erase(inputs_, &value);
  }
  names_->values.erase(&value);
  value.initializer_.reset();
  value.sparse_initializer_.reset();
  value.is_erased_ = true;
}

Value* Graph::find_value(std::string_view name) const {
  const auto found = names_->values.find(name);
  return found == names_->values.end() ? nullptr : *found;
}

Value* Graph::resolve(std::string_view name) const {
  for (const Graph* scope = this; scope != nullptr; scope = scope->parent_) {
    if (Value* const value = scope->find_value(name)) {
      return value;
    }
  }
  return nullptr;
}

std::vector<Value*> Graph::values() const {
  std::vector<Value*> live;
  live.reserve(names_->values.size());
  for (const Value& value : values_) {
    if (!value.is_erased_) {
      live.push_back(const_cast<Value*>(&value));  // As with nodes, constness is shallow.
    }
  }
  return live;
}

void Graph::add_output(Value& value, ValueType type) {
  results_.set_input(output_types_.size(), &value);
  output_types_.push_back(std::move(type));
}

void Graph::remove_output(size_t index) {
  const std::vector<Value*> values(outputs().begin(), outputs().end());
  const std::vector<ValueType> types = output_types_;
  clear_outputs();
  for (size_t other = 0; other < values.size(); ++other) {
    if (other != index) {
      add_output(*values[other], types[other]);
    }
  }
}

void Graph::clear_outputs() {
  results_.disconnect();
  output_types_.clear();
}

void Graph::link(Node& node, Node* before) {
  node.next_ = before;
  node.previous_ = before != nullptr ? before->previous_ : last_;
  (node.previous_ != nullptr ? node.previous_->next_ : first_) = &node;
  (before != nullptr ? before->previous_ : last_) = &node;
}

void Graph::add_name(Node& node) {
  Node& first = **names_->first_nodes.insert(&node).first;
  node.later_namesake_ = &first;
  node.earlier_namesake_ = std::exchange(first.earlier_namesake_, &node);
  node.earlier_namesake_->later_namesake_ = &node;
}

void Graph::remove_name(Node& node) {
  node.earlier_namesake_->later_namesake_ = node.later_namesake_;
  node.later_namesake_->earlier_namesake_ = node.earlier_namesake_;
  if (const auto first = names_->first_nodes.find(&node); *first == &node) {
    names_->first_nodes.erase(first);
    if (node.later_namesake_ != &node) {
      names_->first_nodes.insert(node.later_namesake_);
    }
  }
}

Node& Graph::add_node(Operator op, std::string name, Node* before) {
  if (before != nullptr && (before->graph_ != this || before->is_erased_)) {
    throw Error(ErrorCode::InvalidArgument, "is not a node of this graph", {}, describe(*before));
  }
  Node& node = nodes_.emplace_back(*this, std::move(op), std::move(name));
  link(node, before);
  ++node_count_;
  if (!node.name_.empty()) {
    add_name(node);
  }
  return node;
}

Node& Graph::append(Operator op, const std::vector<Value*>& inputs,
                    const std::vector<std::string>& outputs) {
  Node& node = add_node(std::move(op));
  try {
    for (size_t slot = 0; slot < outputs.size(); ++slot) {
      node.set_output(slot, outputs[slot].empty() ? nullptr : &add_value(outputs[slot]));
    }
  } catch (const Error&) {
    erase(node);
    throw;
  }
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    node.set_input(slot, inputs[slot]);
  }
  return node;
}

void Graph::erase(Node& node) {
  if (node.graph_ != this || node.is_erased_ || &node == &results_) {
    throw Error(ErrorCode::InvalidArgument, "is not a node of this graph", {}, describe(node));
  }
  const std::vector<Value*> outputs = node.outputs_;
  node.disconnect();
  for (Value* const output : outputs) {
    if (output != nullptr && output->uses_.empty()) {
      erase(*output);
    }
  }
  (node.previous_ != nullptr ? node.previous_->next_ : first_) = node.next_;
  (node.next_ != nullptr ? node.next_->previous_ : last_) = node.previous_;
  if (!node.name_.empty()) {
    remove_name(node);
  }
  node.is_erased_ = true;
  --node_count_;
}

Node* Graph::find_node(std::string_view name) const {
  const auto found = names_->first_nodes.find(name);
  return found == names_->first_nodes.end() ? nullptr : *found;
}

void Graph::reorder(std::span<Node* const> order) {
  absl::flat_hash_set<const Node*> distinct;
  for (const Node* const node : order) {
    if (node->graph_ == this && !node->is_erased_) {
      distinct.insert(node);
    }
  }
  if (order.size() != node_count_ || distinct.size() != node_count_) {
    throw Error(ErrorCode::InvalidArgument, "a new order must hold each node of the graph once");
  }
  first_ = nullptr;
  last_ = nullptr;
  for (Node* const node : order) {
    link(*node, nullptr);
  }
}

Graph& Graph::add_subgraph() { return *subgraphs_.emplace_back(std::make_unique<Graph>(this)); }

std::vector<Graph*> Graph::subgraphs() const {
  std::vector<Graph*> live;
  for (const auto& subgraph : subgraphs_) {
    if (!subgraph->is_erased_) {
      live.push_back(subgraph.get());
    }
  }
  return live;
}

void Graph::erase_contents() {
  clear_outputs();
  for (Node& node : nodes()) {
    erase(node);
  }
  is_erased_ = true;
}

}  // namespace graftwork
