#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/graph/attribute.h"
#include "graftwork/graph/value_type.h"

namespace graftwork {

class Graph;
class Node;

/// One input slot of one node. The node may be in a subgraph, or be a graph's `results` node.
struct Use {
  Node* node = nullptr;
  uint32_t slot = 0;
};

/// A named tensor that flows through a graph. Made and owned by its `Graph`.
class Value {
 public:
  Value(Graph& graph, std::string name) : graph_(&graph), name_(std::move(name)) {}
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;

  const std::string& name() const { return name_; }
  Graph& graph() const { return *graph_; }

  /// Null for inputs and initializers.
  Node* producer() const { return producer_; }
  bool is_input() const { return is_input_; }

  /// Null unless the value is an initializer. An input may be one too.
  Constant* initializer() { return initializer_.get(); }
  const Constant* initializer() const { return initializer_.get(); }
  const SparseConstant* sparse_initializer() const { return sparse_initializer_.get(); }

  /// Also if it was a value of a subgraph that has been erased.
  bool is_erased() const;

  /// Whether anything gives it a value.
  bool is_defined() const {
    return producer_ != nullptr || is_input_ || initializer_ || sparse_initializer_;
  }

  /// Always current, in no fixed order. Editing a use invalidates the span.
  std::span<const Use> uses() const { return uses_; }

  /// Moves every use to `other`, those in subgraphs and among a graph's outputs included.
  void replace_uses_with(Value& other);

  ValueType type;

  /// The value's place among its graph's declarations of inner values, if it has one.
  std::optional<uint64_t> declaration_order;

 private:
  friend class Graph;
  friend class Node;

  Graph* graph_;
  std::string name_;
  Node* producer_ = nullptr;
  std::vector<Use> uses_;
  std::unique_ptr<Constant> initializer_;
  SparseConstantPtr sparse_initializer_;
  bool is_input_ = false;
  bool is_erased_ = false;
};

/// What a node computes: an operator, or the model's function of that name.
struct Operator {
  std::string type;
  std::string domain;
  std::string overload;

  auto operator<=>(const Operator&) const = default;
};

/// "Conv", or "com.microsoft::Attention" outside the default domain.
std::string format_operator(const Operator& op);

/// Whether `domain` is one of the two spellings of ONNX's default domain.
inline bool is_default_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

/// Made and owned by its `Graph`. A null input or output is an optional one left out.
class Node {
 public:
  Node(Graph& graph, Operator op, std::string name)
      : op(std::move(op)), graph_(&graph), name_(std::move(name)) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  const std::string& name() const { return name_; }
  Graph& graph() const { return *graph_; }
  bool is_erased() const { return is_erased_; }

  std::span<Value* const> inputs() const { return inputs_; }
  std::span<Value* const> outputs() const { return outputs_; }

  /// Null past the end, too.
  Value* input(size_t slot) const { return slot < inputs_.size() ? inputs_[slot] : nullptr; }

  Value* output(size_t slot) const { return slot < outputs_.size() ? outputs_[slot] : nullptr; }

  /// Whether the operator is ONNX's own of that type.
  bool is(std::string_view type) const { return op.type == type && is_default_domain(op.domain); }

  /// O(1). The list grows to reach `slot`.
  void set_input(size_t slot, Value* value);

  /// `value` must be of this graph and have no definition yet. The list grows to reach `slot`.
  void set_output(size_t slot, Value* value);

  /// Nodes of the same graph that must run before this one, though no value passes between them.
  std::span<Node* const> control_inputs() const { return control_inputs_; }
  std::span<Node* const> control_users() const { return control_users_; }
  void add_control_input(Node& earlier);
  void clear_control_inputs();

  /// Through the mutable forms, graphs must not be changed; use `set_attribute`.
  std::span<const Attribute> attributes() const { return attributes_; }
  std::span<Attribute> attributes() { return attributes_; }
  const Attribute* attribute(std::string_view name) const;

  /// The attribute's value, or `usual` if the node has no such attribute of that type.
  template <typename T>
  T attribute_or(std::string_view name, const T& usual) const {
    const Attribute* const found = attribute(name);
    const T* const value = found != nullptr ? found->get<T>() : nullptr;
    return value != nullptr ? *value : usual;
  }

  /// Erases its subgraphs too.
  void remove_attribute(std::string_view name);

  /// Appends without looking for another of the same name, as a file reader must.
  void add_attribute(Attribute attribute);

  /// Replaces the attribute of the same name, and erases the subgraphs that only the old one held.
  void set_attribute(Attribute attribute);

  Operator op;
  Unmodelled unmodelled;

 private:
  friend class Graph;

  void adopt_subgraphs(const Attribute& attribute);
  void disconnect();

  Graph* graph_;
  std::string name_;
  std::vector<Value*> inputs_;
  std::vector<uint32_t> use_positions_;  ///< Where each input lists this node among its uses.
  std::vector<Value*> outputs_;
  std::vector<Node*> control_inputs_;
  std::vector<Node*> control_users_;
  std::vector<Attribute> attributes_;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  Node* earlier_namesake_ = this;  ///< The nodes with one name form a ring.
  Node* later_namesake_ = this;
  bool is_erased_ = false;
};

/// The subject of an error about `node`. An unnamed node goes by its first output.
std::string describe(const Node& node);

}  // namespace graftwork
