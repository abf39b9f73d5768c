// The builder inside models that exist, at old and new opsets. Results come from ONNX Runtime.

#include <fmt/format.h>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/text.h"
#include "graftwork/runtime/runner.h"
#include "helpers.h"
#include "internal/analysis/shapes.h"
#include "internal/formats/onnx/message.h"
#include "internal/rewrite/indexing.h"
#include "internal/rewrite/layers.h"

namespace graftwork::rewrite {
namespace {

/// A model, with a builder on its facts.
struct Edited {
  explicit Edited(const std::string& text)
      : model(parse_onnx_model(text)),
        facts(infer_shapes(model)),
        names(model),
        builder(model, *facts, [this](const std::string& name) { return names.fresh(name); }) {}

  /// Puts `build` between the node and its first input.
  void splice(Node& node, const std::function<Expr(const Expr&)>& build,
              const Function* function = nullptr) {
    builder.set_insertion_point(node.graph(), &node, function);
    node.set_input(0, build(builder.expr(node.input(0))).value());
  }

  std::vector<double> run(Sample inputs = {}) const {
    check_onnx(model);
    inputs.push_back(
        {"x", Tensor::from_numbers(DType::Float32, {2, 3}, std::vector<double>{1, 2, 3, 4, 5, 6})});
    return Runner(model, {}).run(inputs).outputs.at(0).tensor.leading_numbers(SIZE_MAX);
  }

  Model model;
  std::unique_ptr<Inference> facts;
  NameSupply names;
  Builder builder;
};

std::string negation(int64_t opset) {
  return fmt::format(R"(<ir_version: {}, opset_import: ["": {}]>
    g (float[2, 3] x) => (float[?, ?] y) {{ [last] y = Neg(x) }})",
                     opset < 9 ? 3 : 8, opset);
}

TEST(Builder, TheVocabularyTakesTheFormsOfEachOpset) {
  for (const int64_t opset : {7, 9, 10, 11, 12, 13, 17, 18, 21}) {
    Edited edited(negation(opset));
    edited.splice(*edited.model.graph->find_node("last"), [](const Expr& x) {
      const Exprs parts = split_sizes(clip(x, 2, 5), -1, {1, 2});
      const Expr sums = unsqueeze(reduce("ReduceSum", parts[1], {-1}), {-1});
      const Expr largest = reduce("ReduceMax", squeeze(unsqueeze(x, {0}), {-3}), {1}, true);
      const Expr halves = softmax(parts[0] * 0, 0);
      return concat({sums, largest, halves, subscript(x, {Ellipsis(), Slice{x.scalar(-1)}})}, 1);
    });
    EXPECT_EQ(edited.run(), std::vector<double>({-5, -3, -0.5, -3, -10, -6, -0.5, -6})) << opset;
  }
}

TEST(Builder, WhatAnOpsetCannotSayIsRefusedAndAddsNoNode) {
  Edited edited(negation(6));
  const Expr x = edited.builder.expr(edited.model.graph->inputs()[0]);
  EXPECT_ERROR(x + 1, "needs opset 7");
  EXPECT_ERROR(flip(x, {0}), "needs opset 10");
  EXPECT_ERROR(op("Erf", {x}), "invalid Erf in opset 6");
  EXPECT_ERROR(matmul(x, x), "float32 [2, 3]; float32 [2, 3]");
  EXPECT_EQ(edited.model.graph->node_count(), 1);
  EXPECT_TRUE(edited.builder.added_nodes().empty());
}

TEST(Builder, WorksInsideABranchAndAFunction) {
  Edited edited(R"(<ir_version: 8, opset_import: ["": 17, "own": 1]>
    g (float[2, 3] x, bool c) => (float[2, 3] y) {
      [choice] y = If(c) <then_branch = t () => (float[2, 3] a) { [inner] a = own.Flip(x) },
                          else_branch = e () => (float[2, 3] b) { b = Abs(x) }> }
    <domain: "own", opset_import: ["": 17]>
    Flip (p) => (q) { [last] q = Neg(p) })");
  const Graph* const branch =
      edited.model.graph->find_node("choice")->attribute_or<Graph*>("then_branch", nullptr);
  edited.splice(*branch->find_node("inner"), [](const Expr& x) { return x * 2; });
  const Function& function = edited.model.functions.at(0);
  edited.splice(
      *function.body->find_node("last"),
      [](const Expr& p) { return slice(p, 1, -1, INT64_MIN, -1); }, &function);
  const Tensor yes = Tensor::from_numbers(DType::Bool, {}, std::vector<double>{1});
  EXPECT_EQ(edited.run({{"c", yes}}), std::vector<double>({-6, -4, -2, -12, -10, -8}));
}

TEST(Builder, ACopyKeepsItsNodesNameAndOtherAttributes) {
  Edited edited(R"(<ir_version: 8, opset_import: ["": 17]>
    g (float[2, 3] x) => (float[2, 2] y) {
      [product] y = Gemm <alpha = 3.0, transA = 1> (x, x) })");
  Node& node = *edited.model.graph->find_node("product");
  Builder& builder = edited.builder;
  builder.set_insertion_point(node.graph(), &node);
  const Expr copy =
      builder.add_copy(node, builder.exprs(node.inputs()), {{"transA"}, {"transB", 1}}).front();
  node.output(0)->replace_uses_with(*copy.value());
  node.graph().erase(node);
  EXPECT_EQ(edited.model.graph->find_node("product"), copy.value()->producer());
  EXPECT_EQ(edited.run(), std::vector<double>({42, 96, 96, 231}));
}

}  // namespace
}  // namespace graftwork::rewrite
