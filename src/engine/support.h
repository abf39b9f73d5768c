#pragma once

#include <unordered_set>

#include "graftwork/engine/operator_table.h"
#include "graftwork/formats/onnx/inference.h"

namespace graftwork::engine {

bool is_plugin(const Node& node);

/// Holds nodes against a table.
class Support {
 public:
  Support(const Model& model, const Inference& facts, const OperatorTable& table);

  /// Why the accelerator does not take the node; empty if it does. Ask in the graph's order.
  std::string find_obstacle(const Node& node);

  /// Whether the accelerator can work it out from constants. Its producer must have been asked of.
  bool is_constant(const Value* value) const;

 private:
  std::string check_operator(const Node& node, const OperatorTable::Entry& entry) const;
  std::string check_types(const Node& node) const;
  std::string check_body(const Graph& body);
  std::string check_call(const Function& function);

  const Model* model_;
  const Inference* facts_;
  const OperatorTable* table_;
  FunctionTable functions_;
  std::map<const Function*, std::string> verdicts_;
  std::unordered_set<const Value*> constants_;
  size_t call_depth_ = 0;
};

}  // namespace graftwork::engine
