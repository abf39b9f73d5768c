// What the rewriter promises to any rule.

#include "rewritten.h"

namespace graftwork::rewrite {
namespace {

using test::rewritten;

Rule swap_operator(const char* from, const char* to) {
  return {.name = fmt::format("{}-to-{}", from, to),
          .pattern = OneOf{from},
          .rewrite = [to](RuleMatch& match) -> RuleResult { return op(to, match.inputs()); }};
}

Rule double_negation(bool allows_shared_values) {
  return {.name = "double-negation",
          .pattern = parse_pattern(R"(<opset_import: ["": 17]>
            Twice (x) => (y) { t = Neg(x)  y = Neg(t) })"),
          .allows_shared_values = allows_shared_values,
          .rewrite = [](RuleMatch& match) -> RuleResult { return match["x"]; }};
}

TEST(Rewriter, TriesWhatARuleMakesAndCountsEachRule) {
  Model model = test::parse_graph(R"(g (float[2] x) => (float[2] y) {
    a = Neg(x)  b = Sin(a)  c = Cos(b)  d = Sin(c)  y = Abs(d) })");
  const RewriteReport report =
      test::rewrite_model(model, {double_negation(false), swap_operator("Sin", "Neg")});
  EXPECT_EQ(test::formulas_of(*model.graph), "y = Abs(Neg(Cos(x)))");
  EXPECT_EQ(report.fired, (decltype(report.fired){{"Sin-to-Neg", 2}, {"double-negation", 1}}));
  EXPECT_EQ(report.dead_nodes, 1);
  EXPECT_EQ(test::formula_of(model.graph->find_value("d")), "Neg(Cos(x))");
}

TEST(Rewriter, ReturnsToANodeWhoseInputIsNoLongerShared) {
  // At its first visit, the second Neg shares `t` with the Size.
  const Rule count_elements = {
      .name = "count", .pattern = OneOf{"Size"}, .rewrite = [](RuleMatch& match) -> RuleResult {
        return match.input(0).scalar(match.input(0).fixed_size(0));
      }};
  EXPECT_EQ(rewritten({double_negation(false), count_elements},
                      R"(g (float[2] x) => (float[2] y, int64 n) {
                        t = Neg(x)  u = Neg(t)  y = Abs(u)  n = Size(t) })"),
            "y = Abs(x); n = {2}");
}

TEST(Rewriter, SharedInnerValuesStopAPatternUnlessItsRuleAllowsThem) {
  const std::string graph =
      "g (float[2] x) => (float[2] y) { t = Neg(x)  u = Neg(t)  y = Add(t, u) }";
  EXPECT_EQ(rewritten({double_negation(false)}, graph), "y = Add(Neg(x), Neg(Neg(x)))");
  EXPECT_EQ(rewritten({double_negation(true)}, graph), "y = Add(Neg(x), x)");
}

TEST(Rewriter, OutputsKeepTheirNames) {
  EXPECT_EQ(rewritten({double_negation(false)}, R"(g (float[2] x) => (float[2] y, float[2] z) {
              s = Neg(x)  y = Neg(s)  a = Abs(x)  t = Neg(a)  z = Neg(t) })"),
            "y = Identity(x); z = Abs(x)");
}

TEST(Rewriter, LeavesAValueThatASubgraphHides) {
  const auto in_body = [](const std::string& carried) {
    Model model = test::parse_graph(fmt::format(R"(g (float[2] x, int64 n) => (float[2] y) {{
      t = Neg(x)
      y = Loop (n, , x) <body = b (int64 i, bool on, float[2] {0}) => (bool again, float[2] next) {{
        again = Identity(on)  u = Neg(t)  next = Add(u, {0}) }}> }})",
                                                carried));
    NameSupply names(model);
    apply_rules(model, std::array{double_negation(true)}, names);
    return test::formula_of(model.graph->subgraphs().front()->outputs()[1]);
  };
  EXPECT_EQ(in_body("sum"), "Add(x, sum)");
  EXPECT_EQ(in_body("x"), "Add(Neg(Neg(x)), x)");
}

TEST(Rewriter, DropsWhatARuleBuiltBeforeItGaveUp) {
  const Rule rule = {
      .name = "mish", .pattern = OneOf{"Abs"}, .rewrite = [](RuleMatch& match) -> RuleResult {
        return op("Mish", {match.input(0) + 1});
      }};
  const std::string graph = "g (float[2] x) => (float[2] y) { y = Abs(x) }";
  EXPECT_EQ(rewritten({rule}, graph, 17), "y = Abs(x)");
  EXPECT_EQ(rewritten({rule}, graph, 18), "y = Mish(Add(x, {1}))");
}

TEST(Rewriter, KeepsNodesThatMayHaveEffects) {
  const Rule zeros = {
      .name = "zeros", .pattern = OneOf{"Size"}, .rewrite = [](RuleMatch& match) -> RuleResult {
        return match.input(0).scalar(0);
      }};
  Model model = test::parse_graph(R"(g (float[2] x) => (int64 y) {
    a = custom.Print(x)  b = Abs(a)  y = Size(b) })");
  EXPECT_EQ(test::rewrite_model(model, {zeros}).dead_nodes, 1);
  EXPECT_NE(model.graph->find_value("a"), nullptr);
}

TEST(Rewriter, FailsIfRulesUndoEachOther) {
  EXPECT_ERROR(rewritten({swap_operator("Sin", "Cos"), swap_operator("Cos", "Sin")},
                         "g (float[2] x) => (float[2] y) { y = Sin(x) }"),
               "the rewrite rules undo each other: 'Sin-to-Cos' has fired");
}

}  // namespace
}  // namespace graftwork::rewrite
