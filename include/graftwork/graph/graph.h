#pragma once

#include <cstddef>
#include <deque>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graftwork/graph/node.h"

namespace graftwork {

/// A declaration that belongs to no value of the graph: stale, repeated, or of an outer value.
struct LooseDeclaration {
  std::string name;
  ValueType type;
  uint64_t order = 0;
};

/// Nodes in an order, and the values between them. Cycles are allowed; `verify` refuses them for
/// the ONNX dialect. A subgraph's nodes use outer values directly.
///
/// The graph owns its nodes, values and subgraphs. Their addresses hold for the graph's life, even
/// after they are erased. Edits and lookups are O(1) unless noted. Not safe to edit from several
/// threads.
class Graph {
 public:
  /// Walks the nodes in order. Any node may be erased on the way, the current one included.
  /// A node added after the current one is visited, unless the current one was erased first.
  class NodeIterator {
   public:
    using difference_type = std::ptrdiff_t;
    using value_type = Node;

    explicit NodeIterator(Node* node = nullptr) : node_(node) {}
    Node& operator*() const { return *node_; }
    NodeIterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(const NodeIterator&) const = default;

   private:
    Node* node_;
  };

  struct NodeRange {
    Node* first = nullptr;
    NodeIterator begin() const { return NodeIterator(first); }
    static NodeIterator end() { return NodeIterator(); }
  };

  explicit Graph(Graph* parent = nullptr);
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Makes room for the names of that many nodes and their results.
  void reserve(size_t node_count);

  // Values

  /// A value with no definition yet. Throws if the name is empty or taken in this graph.
  Value& add_value(std::string name);
  Value& add_input(std::string name, ValueType type);
  Value& add_initializer(std::string name, Constant constant);
  Value& add_sparse_initializer(SparseConstantPtr constant);

  /// Makes an undefined value an initializer.
  void set_initializer(Value& value, Constant constant);
  void set_initializer(Value& value, SparseConstantPtr constant);

  /// For a value that has an initializer of either kind.
  void replace_initializer(Value& value, Constant constant);
  void replace_initializer(Value& value, SparseConstantPtr constant);

  /// Makes an undefined value or an initializer the next input.
  void mark_input(Value& value);

  /// Without an initializer, the value is left undefined. O(inputs).
  void unmark_input(Value& value);

  /// No value is an input afterwards. Those without an initializer are left undefined.
  void clear_inputs();

  void rename(Value& value, std::string name);

  /// The value must have no uses and no producer. O(inputs) for an input.
  void erase(Value& value);

  /// In this graph alone; null if there is none.
  Value* find_value(std::string_view name) const;

  /// In this graph or else the nearest one around it.
  Value* resolve(std::string_view name) const;

  /// A snapshot, in the order that they were added. O(values).
  std::vector<Value*> values() const;

  // The interface

  std::span<Value* const> inputs() const { return inputs_; }
  std::span<Value* const> outputs() const { return results_.inputs(); }

  /// Part of the graph's contract, so it stays when the output's value is replaced.
  const ValueType& output_type(size_t index) const { return output_types_.at(index); }
  ValueType& output_type(size_t index) { return output_types_.at(index); }
  void add_output(Value& value, ValueType type);
  void remove_output(size_t index);  ///< O(outputs).
  void clear_outputs();

  /// A node outside the order whose inputs are the graph's outputs, so that they count as uses.
  const Node& results() const { return results_; }

  // Nodes

  /// Appends a node, or puts it just before `before`.
  Node& add_node(Operator op, std::string name = {}, Node* before = nullptr);

  /// Appends a node with these inputs, and new values with these names as its outputs.
  Node& append(Operator op, const std::vector<Value*>& inputs,
               const std::vector<std::string>& outputs);

  /// Erases the node, its subgraphs, and those of its outputs that have no uses. An output that is
  /// still used stays, undefined, until another node takes it.
  void erase(Node& node);

  /// The first node added with that name; null if there is none.
  Node* find_node(std::string_view name) const;

  NodeRange nodes() const { return {first_}; }
  size_t node_count() const { return node_count_; }

  /// `order` must hold every node once. Not to be called while iterating.
  void reorder(std::span<Node* const> order);

  // Nesting

  /// An empty graph that can see this one's values, to be given to a node as an attribute.
  Graph& add_subgraph();

  /// A snapshot of the graphs directly inside this one.
  std::vector<Graph*> subgraphs() const;

  /// Gives up a subgraph that no node holds. One that a node holds goes with the node.
  void erase_contents();
  bool is_erased() const { return is_erased_; }

  Graph* parent() const { return parent_; }

  /// The node whose attribute this graph is, if any.
  Node* owner() const { return owner_; }

  std::string name;
  std::vector<LooseDeclaration> loose_declarations;
  Unmodelled unmodelled;

 private:
  friend class Node;
  struct Names;

  void require_own(const Value& value) const;
  void require_undefined(const Value& value) const;
  void require_free_name(const std::string& name) const;
  void link(Node& node, Node* before);
  void add_name(Node& node);
  void remove_name(Node& node);

  Graph* parent_;
  Node* owner_ = nullptr;
  bool is_erased_ = false;
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::vector<std::unique_ptr<Graph>> subgraphs_;
  std::unique_ptr<Names> names_;
  std::vector<Value*> inputs_;
  Node results_;
  std::vector<ValueType> output_types_;
  Node* first_ = nullptr;
  Node* last_ = nullptr;
  size_t node_count_ = 0;
};

}  // namespace graftwork
