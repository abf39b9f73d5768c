#include "internal/runtime/repeats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {
namespace {

// Nodes are alike if all is alike this far before them. A runtime's fusions span about as many.
constexpr int kReach = 10;

ValueType without_symbols(ValueType type) {
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    (*type.shape)[axis].symbol.clear();
  }
  return type;
}

std::vector<size_t> kinds_of(const std::vector<Node*>& nodes, const Inference& types) {
  std::unordered_map<const Node*, size_t> places;
  std::vector<size_t> kinds;
  std::vector<std::pair<size_t, size_t>> edges;  // From a node's place to its producer's.
  for (const Node* const node : nodes) {
    for (const Value* const input : node->inputs()) {
      const auto producer = places.find(input != nullptr ? input->producer() : nullptr);
      edges.emplace_back(kinds.size(), producer != places.end() ? producer->second : SIZE_MAX);
    }
    places.emplace(node, kinds.size());
    kinds.push_back(std::hash<std::string>()(form_of(*node, types)));
  }
  // Backwards, so that each node sees its producers' kinds of the round before.
  for (int round = 0; round < kReach; ++round) {
    for (const auto& [user, producer] : edges | std::views::reverse) {
      const size_t theirs = producer != SIZE_MAX ? kinds[producer] : 0;
      kinds[user] = (std::rotl(kinds[user], 23) ^ theirs) * 0x9E3779B97F4A7C15;
    }
  }
  return kinds;
}

bool can_be_an_input(const Value& value, const Inference& types) {
  const Fact& fact = types.fact(&value);
  return fact.type.dtype != DType::Undefined && fact.type.other.empty() && fact.type.shape &&
         !fact.constant;
}

/// The nodes to keep, each with how many steps before it are kept for its sake.
std::unordered_map<const Node*, int> choose_nodes(const Graph& graph,
                                                  const std::vector<Node*>& nodes,
                                                  const Inference& types) {
  const std::vector<size_t> kinds = kinds_of(nodes, types);
  std::unordered_map<const Node*, int> kept;
  std::unordered_set<size_t> seen;
  std::unordered_map<const Node*, std::string> declared;  // The types of the outputs that it makes.
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    declared[graph.outputs()[index]->producer()] += "," + format_type(graph.output_type(index));
  }
  for (size_t place = 0; const Node* const node : nodes) {
    const auto own = declared.find(node);
    const size_t as_output = own != declared.end() ? std::hash<std::string>()(own->second) : 0;
    if (seen.insert(kinds[place++] ^ as_output).second) {
      kept[node] = kReach;
    }
  }
  for (const Node* const node : nodes | std::views::reverse) {
    const auto found = kept.find(node);
    const int reach = found != kept.end() ? found->second : -1;
    for (const Value* const value : reach >= 0 ? values_read_by(*node) : std::vector<Value*>()) {
      if (value->producer() != nullptr && (reach > 0 || !can_be_an_input(*value, types))) {
        int& theirs = kept[value->producer()];
        theirs = std::max(theirs, reach - 1);
      }
    }
  }
  return kept;
}

}  // namespace

std::string form_of(const Node& node, const Inference& types) {
  std::string text = format_operator(node.op) + node.op.overload;
  for (const Attribute& attribute : node.attributes()) {
    text += fmt::format("{}{}{}{}", attribute.name, attribute.all<float>(),
                        attribute.all<int64_t>(), attribute.all<std::string>());
    text += attribute.all<Graph*>().empty() ? "" : fmt::format("{}", fmt::ptr(&node));
  }
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const Value* const value : values) {
      const Fact& fact = types.fact(value);
      text += (fact.constant ? "=" : ",") + format_type(without_symbols(fact.type));
    }
  }
  return text;
}

void remove_repeats(Model& model) {
  sort_nodes(model);
  Inference types(model);
  types.run();
  Graph& graph = *model.graph;
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    nodes.push_back(&node);
  }
  const std::unordered_map<const Node*, int> kept = choose_nodes(graph, nodes, types);
  for (size_t index = graph.outputs().size(); index-- > 0;) {
    if (const Node* const maker = graph.outputs()[index]->producer();
        maker != nullptr && !kept.contains(maker)) {
      graph.remove_output(index);
    }
  }
  for (Node* const node : nodes | std::views::reverse) {
    const std::vector<Value*> outputs(node->outputs().begin(), node->outputs().end());
    if (kept.contains(node)) {
      const auto first = std::ranges::find_if(outputs, [](Value* each) { return each != nullptr; });
      if (first != outputs.end() && std::ranges::all_of(outputs, is_unused)) {
        graph.add_output(**first, {});
      }
      continue;
    }
    graph.erase(*node);
    for (Value* const output : outputs) {
      if (!is_unused(output)) {
        output->type = without_symbols(types.fact(output).type);
        graph.mark_input(*output);
      }
    }
  }
  remove_dead_nodes(graph);
}

}  // namespace graftwork
