#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "convert/rules.h"
#include "convert/switch_structure.h"
#include "internal/formats/tensorflow/functions.h"

namespace graftwork::convert {

/// The ONNX counterparts of TensorFlow's values, in one pass through a graph, a branch or a loop.
class Scope {
 public:
  explicit Scope(const Scope* outer = nullptr) : outer_(outer) {}

  void bind(const Value* value, const Expr& counterpart) {
    values_.insert_or_assign(value, counterpart);
  }

  /// Null if it has none yet.
  const Expr* find(const Value* value) const;
  const Expr& at(const Value* value) const;

 private:
  const Scope* outer_;
  std::unordered_map<const Value*, Expr> values_;
};

/// Converts what some values of a frozen graph depend on. A node that cannot be converted is noted,
/// and the walk goes on, so that one error can list them all.
class Walk {
 public:
  using Values = std::vector<const Value*>;

  Walk(const Model& model, TensorFlowBuilder& builder);

  Exprs convert(const Values& wanted, Scope& scope);

  /// The nodes that could not be converted, by their operator and the cause.
  const std::map<std::pair<std::string, std::string>, std::set<std::string>>& failures() const {
    return failures_;
  }

  /// The operators that the walk converts itself, beside those with a rule.
  static std::vector<std::string> control_operators();

 private:
  Values dependencies_of(const Node& node);
  void convert_node(const Node& node, Scope& scope);
  static bool may_follow_from_others(const Error& error, const Node& node, const Scope& scope);
  void apply_rule(const Node& node, Scope& scope);
  void bind_placeholders(const Node& node, Scope& scope);
  Expr convert_constant(const Node& node);

  // In walk_switches.cpp: TensorFlow 1's conditionals and loops.
  const SwitchStructure& structure_of(const Graph& graph);
  Values dependencies_of_flow(const Node& node);
  void convert_flow(const Node& node, Scope& scope);
  void convert_conditional(const Conditional& conditional, Scope& scope);
  void convert_frame(const Frame& frame, Scope& scope);

  // In walk_functions.cpp: TensorFlow 2's.
  static bool has_functions(const Node& node);
  const Function& function_of(const Node& node, const char* attribute, size_t index = 0) const;
  std::set<size_t> needed_inputs(const Node& node) const;
  Exprs call(const Function& function, const Exprs& arguments, const std::vector<size_t>& results);
  void convert_branches(const Node& node, const Exprs& inputs, Scope& scope);
  void convert_while(const Node& node, const Exprs& inputs, Scope& scope);
  void convert_functional(const Node& node, Scope& scope);

  TensorFlowBuilder* builder_;
  tf::Library library_;
  std::unordered_map<const Graph*, SwitchStructure> structures_;
  std::unordered_map<const Node*, Expr> constants_;
  std::map<std::pair<std::string, std::string>, std::set<std::string>> failures_;
  int depth_ = 0;
};

}  // namespace graftwork::convert
