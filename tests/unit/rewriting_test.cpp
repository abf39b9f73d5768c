// Queries and edits of a network, against a scan of all its layers.

#include <set>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/text.h"
#include "graftwork/network/layers.h"
#include "helpers.h"
#include "internal/formats/onnx/message.h"

namespace graftwork {
namespace {

Network loaded(const std::string& graph) {
  return Network(parse_onnx_model("<ir_version: 8, opset_import: [\"\": 17]>" + graph));
}

Network chain() {
  return loaded(R"(g (float[2, 3] x) => (float[2, 3] y) <float[3] w = {1, 2, 3}> {
    ["/enc/fc/Add"] a = Add(x, w)  ["/enc/Relu"] b = Relu(a)  y = Neg(b) })");
}

std::set<std::string> names_of(const std::vector<Layer>& layers) {
  std::set<std::string> names;
  for (const Layer& layer : layers) {
    names.insert(layer.name());
  }
  return names;
}

TEST(Rewriting, ALoadedModelCanBeQueriedAndEdited) {
  Network network = chain();
  EXPECT_EQ(network.layers_in("enc").size(), 2);
  const Layer add = network.find_layer("/enc/fc/Add").value();
  const Variable sum = add.output();
  EXPECT_TRUE(add.inputs()[0].is_input());
  EXPECT_ERROR(network.remove(add), "is in use");

  network.replace_all_uses(sum, network.inputs()[0]);
  network.remove(add);
  EXPECT_ERROR(add.name(), "has been removed");
  EXPECT_ERROR(sum.type(), "has been removed");
  EXPECT_FALSE(network.find_layer("/enc/fc/Add"));
  EXPECT_FALSE(network.find_variable("w"));
  EXPECT_EQ(names_of(network.layers_in("enc")), names_of(network.inputs()[0].users()));
  check_onnx(network.to_model());

  const Variable orphan = chain().inputs()[0];
  EXPECT_ERROR(orphan.name(), "outlived");
}

TEST(Rewriting, AnOutputKeepsItsNameAndFollowsANewShape) {
  Network network = chain();
  const Variable old = network.outputs()[0];
  const Variable turned = layers::transpose(old, {1, 0});
  network.replace_all_uses(old, turned);
  EXPECT_TRUE(turned.is_output() && !old.is_output());
  EXPECT_EQ(turned.name(), "y");
  check_onnx(network.to_model());

  const Variable x = network.inputs()[0];
  const Variable other = layers::transpose(x, {1, 0});
  const std::string before = network.hash();
  EXPECT_ERROR(network.replace_all_uses(x, other), "would be invalid");
  EXPECT_EQ(network.hash(), before);
  EXPECT_ERROR(network.replace_all_uses(x, layers::cast(x, DType::Int8)), "cast it");
  EXPECT_EQ(network.remove_unused(), 2);
}

TEST(Rewriting, FillingAShapeIsCheckedAndFollowed) {
  Network network =
      loaded("g (float[2, 4] x) => (float[4, 2] y) <int64[2] s = {4, 2}> { y = Reshape(x, s) }");
  EXPECT_ERROR(network.fill("s", Tensor::from_integers(Shape{3, 5})), "cannot be reshaped");
  network.fill("s", Tensor::from_integers(Shape{1, 8}));
  EXPECT_EQ(format_type(network.to_model().graph->output_type(0)), "float32 [1, 8]");
  EXPECT_ERROR(network.fill(network.integers({2}).name(), Tensor::from_integers(Shape{3})),
               "may share");
}

TEST(Rewriting, ANewShapeReachesTheBodiesThatReadIt) {
  Network network = loaded(R"(g (float[2, 4] x, bool c) => (float[2, 4] y) { r = Relu(x)
    y = If(c) <then_branch = t () => (float[2, 4] a) { a = Neg(r) },
               else_branch = e () => (float[2, 4] b) { b = Abs(r) }> })");
  network.replace_all_uses(network.find_variable("r").value(),
                           layers::transpose(network.inputs()[0], {1, 0}));
  check_onnx(network.to_model());
  EXPECT_EQ(format_type(network.outputs()[0].type()), "float32 [4, 2]");
}

void expect_users_match_a_scan(const Network& network, const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    std::vector<Layer> users = network.layers();
    std::erase_if(users, [&](const Layer& layer) {
      return std::ranges::count(layer.inputs(), variable) == 0;
    });
    ASSERT_EQ(names_of(variable.users()), names_of(users));
    ASSERT_EQ(variable.is_output(), network.outputs()[0] == variable);
  }
}

TEST(Rewriting, RandomEditsCloseNoCycleAndKeepQueriesRight) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    Network network;
    std::vector<Variable> variables = {network.input("x", DType::Float32, {2, 2})};
    variables.push_back(network.mark_output(-variables[0], "y"));
    for (int step = 0; step < 80; ++step) {
      const Variable first = variables[random() % variables.size()];
      const Variable second = variables[random() % variables.size()];
      if (step % 3 == 2) {
        network.replace_all_uses(first, second);
      } else if (step % 7 == 6 && first.users().empty() && !first.is_output() &&
                 !first.is_input()) {
        std::erase(variables, first);
        network.remove(first.producer().value());
      } else {
        variables.push_back(first + second);
      }
    }
    expect_users_match_a_scan(network, variables);
    check_onnx(network.to_model());
  }
}

TEST(Hash, CoversTheStructureButNotNamesOrOrder) {
  const auto hash = [](const std::string& nodes, const std::string& type = "float[n]") {
    return loaded("g (" + type + " x) => (float[?] y) {" + nodes + "}").hash();
  };
  const std::string base = hash("a = Elu <alpha = 2.0> (x)  b = Neg(x)  y = Sub(a, b)");
  EXPECT_EQ(base.size(), 64);
  EXPECT_EQ(base, hash("[name] q = Neg(x)  p = Elu <alpha = 2.0> (x)  y = Sub(p, q)", "float[m]"));
  const std::set<std::string> distinct = {
      base,
      hash("a = Elu <alpha = 3.0> (x)  b = Neg(x)  y = Sub(a, b)"),
      hash("a = Elu <alpha = 2.0> (x)  b = Abs(x)  y = Sub(a, b)"),
      hash("a = Elu <alpha = 2.0> (x)  b = Neg(x)  y = Sub(b, a)"),
      hash("a = Elu <alpha = 2.0> (x)  b = Neg(a)  y = Sub(a, b)"),
      hash("a = Elu <alpha = 2.0> (x)  b = Neg(x)  y = Sub(a, b)", "float[4]"),
      hash("k = Constant <value = float {2}> ()  y = Pow(x, k)"),
      hash("k = Constant <value = float {3}> ()  y = Pow(x, k)")};
  EXPECT_EQ(distinct.size(), 8);
}

}  // namespace
}  // namespace graftwork
