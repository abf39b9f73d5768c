#include "internal/rewrite/matching/regions.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::matching {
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

std::string find_outside_use(const Value& value, const absl::flat_hash_set<const Node*>& members) {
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
  const absl::flat_hash_set<const Node*> members(nodes.begin(), nodes.end());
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

std::string find_local_fault(const std::vector<Node*>& nodes, std::span<Value* const> inputs,
                             std::span<Value* const> outputs) {
  const std::string fault = check_ports(inputs, outputs);
  return fault.empty() ? find_escape(nodes, inputs, outputs) : fault;
}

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

bool RegionIndex::depends_on(const Value& input, const Value& output) const {
  const Graph& graph = output.graph();
  if (input.producer() == nullptr || &input.graph() != &graph ||
      position(input.producer()) <= position(output.producer())) {
    return false;
  }
  const Reachability& paths = reachability_.try_emplace(&graph, graph).first->second;
  return std::ranges::any_of(output.uses(), [&](const Use& use) {
    return paths.leads_to(enclosing_node(use.node, graph), *input.producer());
  });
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
  for (const Value* const input : inputs) {
    const auto leads_there = [&](const Value* output) { return depends_on(*input, *output); };
    if (region.fault.empty() && input != nullptr && std::ranges::any_of(outputs, leads_there)) {
      region.fault = fmt::format("it would close a cycle: its input '{}' depends on its outputs",
                                 input->name());
    }
  }
  return region;
}

}  // namespace graftwork::matching
