#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/text.h"
#include "helpers.h"
#include "internal/analysis/evaluation.h"
#include "internal/rewrite/rewriter.h"

// Textual tests of rewrite rules.
namespace graftwork::test {

inline Model parse_graph(const std::string& graph, int opset = 17) {
  return parse_onnx_model(
      fmt::format(R"(<ir_version: 8, opset_import: ["": {}, "custom": 1]> {})", opset, graph));
}

/// Such as "Transpose[1, 0](Add(x, {1, 2}))": with `perm` and `axis`, and without inner names.
inline std::string formula_of(const Value* value) {
  const Node* const node = value->producer();
  if (node == nullptr) {
    const Constant* const constant = value->initializer();
    return constant == nullptr
               ? value->name()
               : fmt::format("{{{}}}", fmt::join(constant->tensor.leading_numbers(16), ", "));
  }
  std::string text = node->op.type;
  for (const char* const name : {"perm", "axis"}) {
    if (const Attribute* const attribute = node->attribute(name)) {
      text += fmt::format("[{}]", fmt::join(attribute->all<int64_t>(), ", "));
    }
  }
  std::vector<std::string> operands;
  std::ranges::transform(node->inputs(), std::back_inserter(operands), formula_of);
  return fmt::format("{}({})", text, fmt::join(operands, ", "));
}

/// "y = Relu(x); z = Neg(x)".
inline std::string formulas_of(const Graph& graph) {
  std::vector<std::string> formulas;
  for (const Value* const output : graph.outputs()) {
    formulas.push_back(output->name() + " = " + formula_of(output));
  }
  return fmt::format("{}", fmt::join(formulas, "; "));
}

/// Applies the rules, and expects a valid model.
inline rewrite::RewriteReport rewrite_model(Model& model, const std::vector<rewrite::Rule>& rules) {
  NameSupply names(model);
  Evaluation facts(model);
  rewrite::RewriteReport report = rewrite::apply_rules(model, rules, names, facts);
  check_onnx(model);
  return report;
}

/// The formulas of a graph in ONNX's text syntax after the rules, which must leave nothing dead.
inline std::string rewritten(const std::vector<rewrite::Rule>& rules, const std::string& graph,
                             int opset = 17) {
  Model model = parse_graph(graph, opset);
  rewrite_model(model, rules);
  const size_t values = model.graph->values().size();
  EXPECT_EQ(remove_dead_nodes(*model.graph), 0);
  EXPECT_EQ(model.graph->values().size(), values);
  return formulas_of(*model.graph);
}

}  // namespace graftwork::test
