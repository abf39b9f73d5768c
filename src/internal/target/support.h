#pragma once

#include <unordered_set>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/target/operator_table.h"

namespace graftwork {

/// Holds nodes against a table of TensorRT's.
class Support {
 public:
  Support(const Model& model, const Inference& facts, const OperatorTable& table);

  /// Why TensorRT does not take the node; empty if it does. Ask in the graph's order.
  std::string find_obstacle(const Node& node);

  /// The obstacle of each node of the main graph that has one.
  std::map<const Node*, std::string> find_obstacles();

  /// Why TensorRT would take the node, or one inside it, and compute something else.
  std::string find_misreading(const Node& node) const;

  /// Whether TensorRT can work it out from constants. Its producer must have been asked of.
  bool is_constant(const Value* value) const;

  /// Null if the table does not have the node's operator.
  const OperatorTable::Entry* entry_for(const Node& node) const;

  const OperatorTable& table() const { return *table_; }

 private:
  std::string check_operator(const Node& node, const OperatorTable::Entry& entry) const;
  std::string check_operands(const Node& node, const OperatorTable::Entry& entry) const;
  std::string check_types(const Node& node) const;
  std::string check_body(const Graph& body);
  std::string check_call(const Function& function);
  std::string misreading_of_call(const Node& call, const Function& function) const;
  std::string misreading_of_operator(const Node& node) const;
  bool holds_float_data(const Value* value) const;
  void note_results(const Node& node, bool is_supported);

  const Model* model_;
  const Inference* facts_;
  const OperatorTable* table_;
  FunctionTable functions_;
  std::map<std::string, const Function*> first_by_name_;
  std::map<const Function*, std::string> verdicts_;
  std::unordered_set<const Value*> constants_;
  std::unordered_set<const Value*> from_float_inputs_;
  size_t call_depth_ = 0;
};

/// Whether it is a reduction over no axes that still does something to each element.
bool changes_values_without_axes(const Node& node, const Inference& facts);

/// The tensor whose type a table's list is about.
const Value* data_of(const Node& node);

}  // namespace graftwork
