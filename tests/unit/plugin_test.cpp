// What only the C++ interface offers: callbacks, and any subgraph as a replacement.

#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/inference.h"
#include "graftwork/formats/onnx/text.h"
#include "graftwork/plugin/replace.h"
#include "helpers.h"
#include "internal/formats/onnx/message.h"

namespace graftwork {
namespace {

Model two_activations() {
  return parse_onnx_model(R"(<ir_version: 8, opset_import: ["": 17]>
    g (float[2, 3] wide, float[3] narrow) => (float[2, 3] y) {
      a = Elu <alpha = 2.0> (wide)  b = Neg(a)  c = Elu(narrow)  d = Neg(c)  y = Add(b, d) })");
}

std::vector<Pattern> negated_elu() {
  return parse_patterns(R"(<opset_import: ["": 17]>
    NegatedElu <alpha> (x) => (y) { e = Elu <alpha: float = @alpha> (x)  y = Neg(e) })");
}

std::shared_ptr<const Function> function_from(const std::string& text) {
  return std::make_shared<Function>(std::move(parse_onnx_functions(text).at(0)));
}

std::string operators_in(const Model& model) {
  std::string types;
  for (const Node& node : model.graph->nodes()) {
    types += node.op.type + " ";
  }
  return types;
}

TEST(Plugin, CallbacksRefuseMatchesAndAddAttributes) {
  std::vector<Pattern> patterns = negated_elu();
  const auto shape_of = [](const Match& match, const Inference& types) {
    return types.fact(match.values.at("e")).type.fixed_shape().value_or(Shape());
  };
  patterns[0].predicate = [&](const auto& match, const auto& types) {
    return shape_of(match, types).size() == 2;
  };
  patterns[0].computed_attributes = [&](const auto& match, const auto& types) {
    return std::vector<Attribute>{{.name = "shape", .value = shape_of(match, types)}};
  };
  Model model = two_activations();
  const MatchReport found = find_matches(model, patterns, {.misses = 1});
  ASSERT_EQ(found.matches.size(), 1);
  EXPECT_EQ(found.misses.at(0).reason, "the pattern's predicate refuses it");

  EXPECT_EQ(replace_regions(model, {as_plugin(found.matches[0], model)}).removed_nodes, 2);
  check_onnx(model);
  const Node& plugin = *model.graph->find_value("b")->producer();
  EXPECT_EQ(plugin.attribute_or("shape", Shape()), Shape({2, 3}));
  EXPECT_EQ(plugin.attribute_or("alpha", 0.0F), 2);
}

TEST(Plugin, AnySubgraphCanTakeAMatchsPlace) {
  const auto body = function_from(R"(<opset_import: ["": 17]>
    Other <alpha> (x) => (y) { n = Neg(x)  y = Celu <alpha: float = @alpha> (n) })");
  const std::vector<Pattern> patterns = negated_elu();
  Model model = two_activations();
  std::vector<Replacement> replacements;
  for (const Match& match : find_matches(model, patterns).matches) {
    replacements.push_back(as_subgraph(match, body));
  }
  EXPECT_EQ(replace_regions(model, replacements).replaced, 2);
  check_onnx(model);
  EXPECT_EQ(operators_in(model), "Neg Celu Neg Celu Add ");
  EXPECT_TRUE(model.functions.empty());
  EXPECT_EQ(model.graph->find_node("Other_0"), nullptr);
  EXPECT_EQ(
      model.graph->outputs()[0]->producer()->input(0)->producer()->attribute_or("alpha", 0.0F), 2);
}

TEST(Plugin, AnUnsoundReplacementChangesNothing) {
  const std::vector<Pattern> patterns = negated_elu();
  Model model = two_activations();
  const std::vector<Match> matches = find_matches(model, patterns).matches;
  const auto old = function_from(R"(<opset_import: ["": 11]> Old (x) => (y) { y = Softmax(x) })");
  EXPECT_ERROR(replace_regions(model, {as_plugin(matches[0], model), as_subgraph(matches[1], old)}),
               "means something else");
  EXPECT_EQ(operators_in(model), "Elu Neg Elu Neg Add ");
}

}  // namespace
}  // namespace graftwork
