#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graftwork/graph/edit.h"

namespace graftwork {

class Schema;

/// What holds for a value in every run.
struct Fact {
  /// Each dimension has a size or a symbol, and those with one symbol are equal. The symbols are
  /// not the model's, which no runtime enforces; `declarable` turns them back.
  ValueType type;

  std::optional<Tensor> constant;

  /// For a short list of integers that is not constant, such as a shape: each as a number, as the
  /// symbol of a dimension, or as neither.
  std::optional<std::vector<Dimension>> elements;
};

/// An inferred type as a model may declare it.
ValueType declarable(ValueType type);

struct InferenceFailure {
  const Node* node = nullptr;
  std::string cause;
};

/// Infers types and shapes node by node with libonnx, in time linear in the graph. It starts from
/// the inputs alone, since declared inner shapes are often stale, and takes a declaration only for
/// the output of an operator that it does not know. A node that fails does not stop the others.
///
/// The model must be sorted and outlive this object. Functions' bodies get no facts.
class Inference {
 public:
  /// With `trusts_names`, the inputs' dimensions that have one name have one symbol.
  explicit Inference(const Model& model, bool trusts_names = false);
  virtual ~Inference() = default;
  Inference(const Inference&) = delete;
  Inference& operator=(const Inference&) = delete;

  void run();

  /// For a value that was added since, and that no node makes.
  void assume(const Value& value, const ValueType& type) {
    set_type(value, type, Symbols::Declared);
  }
  void assume(const Value& value, const Tensor& tensor) { set_constant(value, tensor); }

  /// For a node that was added since, under the model's opsets unless others are given. Returns why
  /// it is invalid; empty if it is not.
  std::string infer_new(const Node& node, std::span<const Opset> opsets = {});

  /// Empty for a value that was added since.
  const Fact& fact(const Value* value) const;

  /// A failure inside a function is put down to the call.
  const std::vector<InferenceFailure>& failures() const { return failures_; }

 protected:
  /// Called in order, for each node that is well formed, once its outputs have their types. Inside
  /// a call, the node is a copy that lasts no longer than the call.
  virtual void refine(const Node& /*node*/) {}

  /// Called for each graph once its inputs have their types, and before its nodes.
  virtual void refine_inputs(const Graph& /*graph*/) {}

  bool is_inside_call() const { return outermost_call_ != nullptr; }
  std::span<const Opset> current_opsets() const { return opsets_; }

  Fact& fact_to_refine(const Value& value) { return facts_[&value]; }
  void set_constant(const Value& value, const Tensor& tensor);
  void add_failure(const Node& node, std::string cause);
  Dimension new_symbol(const std::string& name = {});
  const Model& model() const { return *model_; }

 private:
  class NodeContext;

  enum class Symbols : uint8_t { Declared, Inferred, Unrelated };

  void infer_graph(const Graph& graph, std::span<const ValueType> input_types);
  void infer_node(const Node& node);
  std::vector<ValueType> infer_call(const Node& call, const Function& function);
  std::vector<ValueType> infer_operator(const Node& node, const Schema& schema,
                                        bool& is_well_formed);
  void set_type(const Value& value, ValueType type, Symbols symbols);

  const Model* model_;
  std::span<const Opset> opsets_;  ///< Of the function being inferred, if any.
  bool trusts_names_;
  std::map<Operator, size_t> functions_;  ///< Indices, which stay right as functions are added.
  const Node* outermost_call_ = nullptr;
  std::unordered_map<const Value*, Fact> facts_;
  std::vector<InferenceFailure> failures_;
  uint64_t symbol_count_ = 0;
};

}  // namespace graftwork
