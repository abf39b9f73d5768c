#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graftwork/formats/onnx/inference.h"
#include "internal/rewrite/expr.h"

namespace graftwork::rewrite {

/// Adds checked nodes and constants at one point of a model, and infers what is known of them.
/// Importers, `Network` and rewrite rules all write through it, in the words of operators.h.
///
/// It owns neither the model nor the facts, and each call costs only what it adds. Keep one builder
/// for all the edits of a model: its counters find free names without a search.
class Builder {
 public:
  /// Gives a name that no value of the model has, as `NameSupply::fresh` does.
  using FreshName = std::function<std::string(const std::string& wanted)>;
  using BuildBody = std::function<Exprs(const Exprs& inputs)>;

  /// Starts at the end of the main graph.
  Builder(Model& model, Inference& facts, FreshName fresh_name);
  virtual ~Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Nodes now go before `before`, or at the graph's end, and constants into that graph. Inside the
  /// body of a `function`, its opsets hold and constants are Constant nodes.
  void set_insertion_point(Graph& graph, Node* before = nullptr,
                           const Function* function = nullptr);

  /// Nodes are named "scope/MatMul_0", and their outputs "scope/MatMul_0_output_0".
  void set_scope(std::string scope) { scope_ = std::move(scope); }
  const std::string& scope() const { return scope_; }

  /// The graph that gets the next node.
  Graph& graph() const { return *graph_; }

  /// Of the default domain, at the insertion point.
  int64_t opset() const;

  const Fact& fact(const Value* value) const { return facts_->fact(value); }

  /// For a value that the model has. Null gives an optional input that is left out.
  Expr expr(Value* value) { return value != nullptr ? Expr(*this, value) : Expr(); }
  Exprs exprs(std::span<Value* const> values);

  /// The tensor stays lazy. It is called `name`, or that with a number, if one is given.
  virtual Expr constant(const Tensor& tensor, const std::string& name = {});
  virtual Expr scalar(double number, DType dtype);

  /// An operator of the opsets, or a function of the model. Throws, having added nothing, if the
  /// node would be invalid.
  virtual Exprs add(const Operator& op, const Exprs& inputs, const Attributes& attributes = {},
                    size_t output_count = 1);

  /// As `add`, with the operator, name, metadata and attributes of `node`, which has no subgraphs.
  /// Each of `changes` replaces an attribute, or removes it if it has no value.
  Exprs add_copy(const Node& node, const Exprs& inputs, const Attributes& changes = {});

  /// As `add`, with the name and metadata of `node`, which has one result. An operator that ONNX
  /// does not define is not checked, and its result is taken to be of that shape and of `dtype`.
  Expr add_as(const Node& node, const Operator& op, const Exprs& inputs,
              const Attributes& attributes = {}, DType dtype = DType::Undefined);

  /// A graph for an attribute of If, Loop or Scan. `build` may use the values around it.
  Graph* body(const std::vector<ValueType>& input_types, const BuildBody& build);

  /// Adds the fixed sizes of `shape`, where -1 is not fixed, to what is known of `x`.
  void refine_shape(const Expr& x, const Shape& shape);

  /// What has been added, in order. Some may have been erased since.
  const std::vector<Node*>& added_nodes() const { return added_nodes_; }
  const std::vector<Value*>& added_constants() const { return added_constants_; }

 protected:
  /// For a subclass that owns the facts, and calls `set_facts` once it has them.
  Builder(Model& model, FreshName fresh_name);
  void set_facts(Inference& facts) { facts_ = &facts; }

  /// What `add` throws. By default its cause reads on from the name of what is being rewritten.
  virtual Error invalid_node(const Node& node, const std::string& fault) const;
  virtual bool is_node_name_taken(const std::string& name) const;

  /// A node with new outputs, neither checked nor inferred.
  Node& add_unchecked(const Operator& op, const Exprs& inputs, size_t output_count);

  std::span<const Opset> opsets() const;

 private:
  std::string next_name(const std::string& stem);
  Node& add_node(Graph& graph, const Operator& op, std::string name, const Exprs& inputs);
  Exprs check_or_erase(Node& node, const Attributes& attributes);
  std::string complete_and_infer(Node& node, const Attributes& attributes);

  Model* model_;
  Inference* facts_ = nullptr;
  FreshName fresh_name_;
  Graph* home_;   ///< The graph of the insertion point.
  Graph* graph_;  ///< That, or a body that is being built inside it.
  Node* before_ = nullptr;
  const Function* function_ = nullptr;
  std::string scope_;
  std::unordered_map<std::string, uint64_t> counters_;
  std::vector<Node*> added_nodes_;
  std::vector<Value*> added_constants_;
};

}  // namespace graftwork::rewrite
