#include "plugin/regions.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/schema.h"
#include "graftwork/graph/edit.h"

namespace graftwork::plugin {
namespace {

bool holds(std::span<Value* const> values, const Value* value) {
  return std::ranges::find(values, value) != values.end();
}

std::string check_ports(std::span<Value* const> inputs, std::span<Value* const> outputs) {
  if (outputs.empty()) {
    return "it has no output";
  }
  for (const Value* const output : outputs) {
    if (output->producer() == nullptr || &output->graph() != &outputs.front()->graph()) {
      return fmt::format("its output '{}' is not made by a node of that graph", output->name());
    }
    if (holds(inputs, output) || std::ranges::count(outputs, output) != 1) {
      return fmt::format("its output '{}' is also an input, or is named twice", output->name());
    }
  }
  for (const Value* const input : inputs) {
    if (input != nullptr && !input->is_defined()) {
      return fmt::format("its input '{}' no longer exists", input->name());
    }
  }
  return {};
}

std::string find_outside_use(const Value& value, const std::unordered_set<const Node*>& members) {
  for (const Use& use : value.uses()) {
    const Node* const user = enclosing_node(use.node, value.graph());
    if (user == nullptr || user == &value.graph().results()) {
      return fmt::format("its inner tensor '{}' is an output of the graph", value.name());
    }
    if (!members.contains(user)) {
      return fmt::format("its inner tensor '{}' is also used {} {}", value.name(),
                         user == use.node ? "by" : "inside", describe(*user));
    }
  }
  return {};
}

std::string find_escape(const std::vector<Node*>& nodes, std::span<Value* const> inputs,
                        std::span<Value* const> outputs) {
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  for (const Node* const node : nodes) {
    for (const Value* const value : node->outputs()) {
      if (value == nullptr || holds(outputs, value)) {
        continue;
      }
      if (holds(inputs, value)) {
        return fmt::format("its input '{}' is made inside it", value->name());
      }
      if (std::string escape = find_outside_use(*value, members); !escape.empty()) {
        return escape;
      }
    }
  }
  return {};
}

}  // namespace

RegionIndex::RegionIndex(const Model& model) : model_(&model) {
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Node& node : graph->nodes()) {
      positions_.emplace(&node, positions_.size());
      const bool reads_constants = std::ranges::all_of(node.inputs(), [&](const Value* input) {
        return input == nullptr || is_constant(*input);
      });
      if (reads_constants && subgraphs_of(node).empty() && !is_random_generator(node) &&
          is_standard_operator(node.op)) {
        constant_nodes_.insert(&node);
      }
    }
  }
}

bool RegionIndex::is_constant(const Value& value) const {
  if (value.producer() != nullptr) {
    return constant_nodes_.contains(value.producer());
  }
  return value.sparse_initializer() != nullptr || fixed_tensor(value, *model_);
}

std::string RegionIndex::collect(std::span<Value* const> inputs, std::span<Value* const> outputs,
                                 std::vector<Node*>& nodes) const {
  NodeSet seen;
  const auto add_producer = [&](const Value& value) {
    if (seen.insert(value.producer()).second) {
      nodes.push_back(value.producer());
    }
  };
  for (const Value* const output : outputs) {
    add_producer(*output);
  }
  size_t visited = 0;
  while (visited < nodes.size()) {
    const Node& node = *nodes[visited++];
    for (const Value* const value : values_read_by(node)) {
      if (holds(inputs, value) || is_constant(*value)) {
        continue;
      }
      if (value->producer() == nullptr || &value->graph() != &node.graph()) {
        return fmt::format("its outputs depend on '{}', which is not among its inputs",
                           value->name());
      }
      add_producer(*value);
    }
  }
  return {};
}

RegionIndex::NodeSet RegionIndex::followers_before_inputs(std::span<Value* const> inputs,
                                                          std::span<Value* const> outputs) const {
  const Graph& graph = outputs.front()->graph();
  size_t last = 0;
  for (const Value* const input : inputs) {
    if (input != nullptr && input->producer() != nullptr && &input->graph() == &graph) {
      last = std::max(last, position(input->producer()));
    }
  }
  NodeSet followers;
  std::vector<const Value*> pending(outputs.begin(), outputs.end());
  while (!pending.empty()) {
    const Value* const value = pending.back();
    pending.pop_back();
    if (value == nullptr || position(value->producer()) > last) {
      continue;
    }
    for (const Use& use : value->uses()) {
      const auto user = positions_.find(enclosing_node(use.node, graph));
      if (user != positions_.end() && user->second <= last &&
          followers.insert(user->first).second) {
        pending.insert(pending.end(), user->first->outputs().begin(), user->first->outputs().end());
      }
    }
  }
  return followers;
}

Region RegionIndex::find(std::span<Value* const> inputs, std::span<Value* const> outputs) const {
  Region region = {.fault = check_ports(inputs, outputs)};
  if (region.fault.empty()) {
    region.fault = collect(inputs, outputs, region.nodes);
  }
  if (!region.fault.empty()) {
    return region;
  }
  std::ranges::sort(region.nodes, {}, [&](const Node* node) { return position(node); });
  region.fault = find_escape(region.nodes, inputs, outputs);
  const NodeSet followers = followers_before_inputs(inputs, outputs);
  for (const Value* const input : inputs) {
    if (region.fault.empty() && input != nullptr && followers.contains(input->producer())) {
      region.fault = fmt::format("it would close a cycle: its input '{}' depends on its outputs",
                                 input->name());
    }
  }
  return region;
}

// The node starts where its first output is made. The sources of its inputs that come later then
// trade places with the users of its outputs that come before them, as in Pearce and Kelly's order.
void RegionIndex::place(const Node& node, std::span<Value* const> inputs,
                        std::span<Value* const> outputs) {
  size_t start = SIZE_MAX;
  for (const Value* const output : outputs) {
    start = std::min(start, position(output->producer()));
  }
  NodeSet sources;
  std::vector<Value*> pending(inputs.begin(), inputs.end());
  while (!pending.empty()) {
    const Node* const producer = pending.back() != nullptr ? pending.back()->producer() : nullptr;
    pending.pop_back();
    if (producer != nullptr && &producer->graph() == &node.graph() && position(producer) > start &&
        sources.insert(producer).second) {
      std::ranges::copy(values_read_by(*producer), std::back_inserter(pending));
    }
  }
  const NodeSet followers = followers_before_inputs(inputs, outputs);
  positions_[&node] = start;
  std::vector<const Node*> order;
  for (const NodeSet& group : {sources, NodeSet{&node}, followers}) {
    const auto first = order.insert(order.end(), group.begin(), group.end());
    std::ranges::sort(first, order.end(), {}, [&](const Node* each) { return position(each); });
  }
  std::vector<size_t> places;
  for (const Node* const each : order) {
    places.push_back(position(each));
  }
  std::ranges::sort(places);
  for (size_t index = 0; index < order.size(); ++index) {
    positions_[order[index]] = places[index];
  }
}

}  // namespace graftwork::plugin
