#include <set>

#include "graftwork/graph/verify.h"
#include "helpers.h"

namespace graftwork::test {
namespace {

Value& add_op(Graph& graph, const std::vector<Value*>& inputs, const std::string& output) {
  return *graph.append({.type = "Op"}, inputs, {output}).outputs().front();
}

template <typename Nodes>
std::string spell(const Nodes& nodes) {
  std::string names;
  for (const Node* const node : nodes) {
    names += node->outputs().front()->name();
  }
  return names;
}

std::string spell(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes()) {
    nodes.push_back(&node);
  }
  return spell(nodes);
}

TEST(Graph, UseListsStayCurrentUnderRandomEdits) {
  std::mt19937 random(1);
  Graph graph;
  std::vector<Value*> values = {&graph.add_input("a", {}), &graph.add_input("b", {}),
                                &graph.add_input("c", {}), nullptr};
  std::vector<Node*> nodes;
  for (int round = 0; round < 3000; ++round) {
    const size_t action = random() % 8;
    Value* const value = values[random() % values.size()];
    if (action < 2 || nodes.empty()) {
      nodes.push_back(&graph.append({.type = "Op"}, {value, value}, {}));
    } else if (action < 6) {
      nodes[random() % nodes.size()]->set_input(random() % 4, value);
    } else if (action == 6) {
      std::swap(nodes[random() % nodes.size()], nodes.back());
      graph.erase(*nodes.back());
      nodes.pop_back();
    } else if (value != nullptr) {
      value->replace_uses_with(*values[random() % 3]);
    }
  }
  for (const Value* const value : graph.inputs()) {
    std::multiset<std::pair<const Node*, size_t>> expected;
    for (const Node& node : graph.nodes()) {
      for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
        if (node.input(slot) == value) {
          expected.emplace(&node, slot);
        }
      }
    }
    std::multiset<std::pair<const Node*, size_t>> listed;
    for (const Use& use : value->uses()) {
      listed.emplace(use.node, use.slot);
    }
    EXPECT_EQ(listed, expected);
  }
  EXPECT_EQ(graph.node_count(), nodes.size());
}

TEST(Graph, NodesMayBeErasedAndAddedWhileIterating) {
  Graph graph;
  for (const char* const name : {"a", "b", "c", "d"}) {
    add_op(graph, {}, name);
  }
  std::string visited;
  for (Node& node : graph.nodes()) {
    visited += node.outputs().front()->name();
    if (visited == "ab") {
      graph.erase(node);
      graph.erase(*graph.find_value("c")->producer());
      add_op(graph, {}, "e");
    }
  }
  EXPECT_EQ(visited, "abde");
  EXPECT_EQ(spell(graph), "ade");
  EXPECT_EQ(graph.find_value("b"), nullptr);
}

TEST(Graph, CapturesBySubgraphsAreUses) {
  Model model;
  Graph& graph = *model.graph;
  Node& branch = *add_op(graph, {}, "y").producer();
  Value& early = add_op(graph, {}, "a");
  Value& late = add_op(graph, {}, "b");
  Graph& body = graph.add_subgraph();
  body.add_output(add_op(body, {&early}, "inner"), {});
  body.add_output(early, {});
  branch.set_attribute({.name = "body", .value = &body});

  EXPECT_EQ(body.owner(), &branch);
  EXPECT_EQ(spell(topological_order(graph)), "ayb");
  early.replace_uses_with(late);
  EXPECT_EQ(body.outputs()[1], &late);
  EXPECT_EQ(spell(topological_order(graph)), "aby");

  graph.rename(late, "inner");
  EXPECT_ERROR(verify(model), "hidden by another of that name");
  graph.erase(branch);
  EXPECT_TRUE(late.uses().empty());
  EXPECT_TRUE(graph.subgraphs().empty());
}

TEST(Graph, ControlEdgesOrderNodesAndCyclesDependOnTheDialect) {
  Model model;
  Graph& graph = *model.graph;
  Node& first = *add_op(graph, {}, "a").producer();
  Node& second = *add_op(graph, {}, "b").producer();
  add_op(graph, {second.outputs().front()}, "after");
  first.add_control_input(second);
  graph.reorder(topological_order(graph));
  EXPECT_EQ(spell(graph), "baafter");

  second.set_input(0, first.outputs().front());
  EXPECT_ERROR(verify(model), "cycle");
  EXPECT_EQ(error_of([&] { verify(model); }).find("after"), std::string::npos);
  model.dialect = Dialect::TensorFlow;
  EXPECT_NO_THROW(verify(model));

  graph.erase(first);
  EXPECT_TRUE(second.control_users().empty());
  EXPECT_ERROR(verify(model), "its input 'a' is not an input");
}

TEST(Graph, LooksUpByNameAndRefusesASecondDefinition) {
  Graph graph;
  Node& first = graph.add_node({.type = "Op"}, "twin");
  Node& second = graph.add_node({.type = "Op"}, "twin", &first);
  EXPECT_EQ(&*graph.nodes().begin(), &second);
  EXPECT_EQ(graph.find_node("twin"), &first);
  graph.erase(first);
  EXPECT_EQ(graph.find_node("twin"), &second);
  Node& third = graph.add_node({.type = "Op"}, "twin");
  Node& fourth = graph.add_node({.type = "Op"}, "twin");
  graph.erase(third);
  EXPECT_EQ(graph.find_node("twin"), &second);
  graph.erase(fourth);
  graph.erase(graph.add_node({.type = "Op"}, "single"));
  EXPECT_EQ(graph.find_node("single"), nullptr);

  Value& input = graph.add_input("x", {});
  EXPECT_ERROR(add_op(graph, {&input}, "x"), "defined more than once");
  EXPECT_ERROR(second.set_output(0, &input), "defined more than once");
  EXPECT_EQ(graph.node_count(), 1);
  second.set_input(1, &input);
  EXPECT_EQ(second.input(0), nullptr);
  EXPECT_ERROR(graph.erase(input), "is in use");
}

}  // namespace
}  // namespace graftwork::test
