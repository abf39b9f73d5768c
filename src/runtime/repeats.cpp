#include "internal/runtime/repeats.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/verify.h"
#include "runtime/shared_types.h"

namespace graftwork {
namespace {

// Nodes are alike if all is alike this far before them. A runtime's fusions span about as many.
constexpr int kReach = 10;

/// The nodes to keep, each with how many steps before it are kept for its sake.
using KeptNodes = absl::flat_hash_map<const Node*, int>;

std::vector<size_t> kinds_of(const std::vector<Node*>& nodes, SharedTypes& types) {
  absl::flat_hash_map<const Node*, size_t> places(nodes.size());
  std::vector<size_t> kinds;
  std::vector<std::pair<size_t, size_t>> edges;  // From a node's place to its producer's.
  for (const Node* const node : nodes) {
    for (const Value* const input : node->inputs()) {
      const auto producer = places.find(input != nullptr ? input->producer() : nullptr);
      edges.emplace_back(kinds.size(), producer != places.end() ? producer->second : SIZE_MAX);
    }
    places.emplace(node, kinds.size());
    kinds.push_back(types.add(*node));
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

bool can_be_an_input(const SharedTypes::Typed& typed) {
  const auto& [type, is_constant] = typed;
  return type.dtype != DType::Undefined && type.other.empty() && type.shape && !is_constant;
}

KeptNodes choose_nodes(const Graph& graph, const std::vector<Node*>& nodes, SharedTypes& types) {
  const std::vector<size_t> kinds = kinds_of(nodes, types);
  KeptNodes kept;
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
      if (value->producer() != nullptr && (reach > 0 || !can_be_an_input(types.of(*value)))) {
        int& theirs = kept[value->producer()];
        theirs = std::max(theirs, reach - 1);
      }
    }
  }
  return kept;
}

/// So that the runtime does not drop them unseen.
void add_outputs_for_last_nodes(Graph& graph) {
  for (const Node& node : graph.nodes()) {
    const std::span<Value* const> outputs = node.outputs();
    const auto first = std::ranges::find_if(outputs, [](Value* each) { return each != nullptr; });
    if (first != outputs.end() && std::ranges::all_of(outputs, is_unused)) {
      graph.add_output(**first, {});
    }
  }
}

}  // namespace

Model without_repeats(const Model& model) {
  verify(model);
  const Graph& graph = *model.graph;
  const std::vector<Node*> nodes = topological_order(graph);
  SharedTypes types(model);
  const KeptNodes kept = choose_nodes(graph, nodes, types);

  Model copy = {
      .format_version = model.format_version, .opsets = model.opsets, .origin = model.origin};
  Graph& part = *copy.graph;
  part.name = graph.name;
  part.loose_declarations = graph.loose_declarations;
  GraphCopier copier;
  const auto provide = [&](Value* value) {
    if (copier.copy_of(value) != value) {
      return;
    }
    Value& own = copier.copy_value(*value, part);
    own.type = value->producer() != nullptr ? types.of(*value).type : own.type;
    if (value->is_input() || value->producer() != nullptr) {
      part.mark_input(own);
    }
  };
  std::ranges::for_each(graph.inputs(), provide);
  for (const Node* const node : nodes) {
    if (kept.contains(node)) {
      std::ranges::for_each(values_read_by(*node), provide);
      copier.copy_node(*node, part);
    }
  }
  for (size_t index = 0; Value* const output : graph.outputs()) {
    if (output->producer() == nullptr || kept.contains(output->producer())) {
      provide(output);
      part.add_output(*copier.copy_of(output), graph.output_type(index));
    }
    ++index;
  }
  add_outputs_for_last_nodes(part);
  for (const Function& function : model.functions) {
    copy.functions.push_back(copier.copy_function(function));
  }
  return copy;
}

}  // namespace graftwork
