// Queries, and edits of layers that exist.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "network/state.h"

namespace graftwork {
namespace {

using network::State;
using network::usage_error;

/// The nodes that `value` is computed from, as far back as they may read `start`.
std::unordered_set<Node*> sources_since(const State& state, const Value& value,
                                        const Value& start) {
  const uint64_t floor = state.depth_of(start);
  std::unordered_set<Node*> sources;
  std::vector<const Value*> pending = {&value};
  while (!pending.empty()) {
    const Value& next = *pending.back();
    pending.pop_back();
    if (next.producer() != nullptr && &next != &start && state.depth_of(next) >= floor &&
        sources.insert(next.producer()).second) {
      std::ranges::copy(values_read_by(*next.producer()), std::back_inserter(pending));
    }
  }
  return sources;
}

/// Whether nothing that was inferred from `from` can be wrong for `to`.
bool are_interchangeable(const Value& from, const Value& to, const Inference& types) {
  const auto type_of = [&](const Value& value) {
    return format_type(declarable(types.fact(&value).type));
  };
  return type_of(from) == type_of(to) && !network::values_may_decide_shapes(from, types);
}

}  // namespace

Network::Variables Network::inputs() const {
  Variables variables;
  for (Value* const value : state().model.graph->inputs()) {
    variables.push_back(state().handle(value));
  }
  return variables;
}

Network::Variables Network::outputs() const {
  Variables variables;
  for (Value* const value : state().model.graph->outputs()) {
    variables.push_back(state().handle(value));
  }
  return variables;
}

std::vector<Layer> Network::layers() const {
  std::vector<Layer> layers;
  for (Node& node : state().model.graph->nodes()) {
    layers.push_back(state().handle(&node));
  }
  return layers;
}

std::vector<Layer> Network::layers_in(const std::string& module) const {
  State& own = state();
  std::vector<Node*> nodes;
  const auto add = [&](std::vector<Node*>& members) {
    std::erase_if(members, [](const Node* node) { return node->is_erased(); });
    nodes.insert(nodes.end(), members.begin(), members.end());
  };
  const std::string prefix = module.empty() ? "" : module + "/";
  if (const auto itself = own.nodes_by_module.find(module);
      itself != own.nodes_by_module.end() && !module.empty()) {
    add(itself->second);
  }
  for (auto inner = own.nodes_by_module.lower_bound(prefix);
       inner != own.nodes_by_module.end() && inner->first.starts_with(prefix); ++inner) {
    add(inner->second);
  }
  std::ranges::sort(nodes, {}, [&](const Node* node) { return own.records.at(node).serial; });
  std::vector<Layer> layers;
  for (Node* const node : nodes) {
    layers.push_back(own.handle(node));
  }
  return layers;
}

std::optional<Layer> Network::find_layer(const std::string& name) const {
  const auto found = state().nodes_by_name.find(name);
  if (found == state().nodes_by_name.end() || found->second->is_erased()) {
    return std::nullopt;
  }
  return state().handle(found->second);
}

std::optional<Variable> Network::find_variable(const std::string& name) const {
  Value* value = state().model.graph->find_value(name);
  if (const auto inner = state().inner_values.find(name);
      value == nullptr && inner != state().inner_values.end()) {
    value = inner->second;
  }
  return value != nullptr && !value->is_erased() ? std::optional(state().handle(value))
                                                 : std::nullopt;
}

void Network::replace_all_uses(const Variable& variable, const Variable& replacement,
                               Location where) {
  State& own = state();
  Graph& main = *own.model.graph;
  Value& from = own.unwrap(variable, where);
  Value* to = &own.unwrap(replacement, where);
  if (&from.graph() != &main || &to->graph() != &main || &own.builder.graph() != &main) {
    throw usage_error(where, "only tensors of the main graph can be replaced");
  }
  if (variable.dtype() != replacement.dtype()) {
    throw usage_error(where,
                      fmt::format("is {} and its replacement {}; cast it",
                                  name_of(variable.dtype()), name_of(replacement.dtype())),
                      describe("tensor", from.name()));
  }
  if (&from == to) {
    return;
  }
  const bool is_output = variable.is_output();
  if (is_output && from.producer() == nullptr) {
    throw usage_error(where, "is an output that no layer makes, so its name cannot move",
                      describe("tensor", from.name()));
  }
  if (is_output && variable.type().shape && !replacement.type().shape) {
    throw usage_error(where, "has no known rank, which an output needs; reshape it",
                      describe("tensor", to->name()));
  }
  const bool adds_identity = is_output && (to->producer() == nullptr || replacement.is_output());
  if (adds_identity) {
    to = &own.unwrap(op("Identity", {replacement}, {}, where), where);
  }

  const std::unordered_set<Node*> sources = sources_since(own, *to, from);
  std::set<std::pair<const Node*, uint32_t>> uses;
  uint64_t earliest_user = UINT64_MAX;
  for (const Use& use : from.uses()) {
    Node* const user = enclosing_node(use.node, main);
    if (!sources.contains(user)) {
      uses.emplace(use.node, use.slot);
      earliest_user = own.records.contains(user)
                          ? std::min(earliest_user, own.records.at(user).depth)
                          : earliest_user;
    }
  }
  const auto moves = [&](const Use& use) { return uses.contains({use.node, use.slot}); };
  const auto fresh_name = [&](const std::string& name) {
    return own.free_name(name + "_replaced");
  };
  const auto edit = [&] { redirect_uses(from, *to, fresh_name, moves); };
  const auto undo = [&, name = to->name()] {
    redirect_uses(*to, from, [&](const std::string& /*output*/) { return name; }, moves);
    if (adds_identity) {
      main.erase(*to->producer());
    }
  };
  if (are_interchangeable(from, *to, *own.types)) {
    edit();
  } else {
    own.change_shapes(edit, undo, network::format_location(where));
  }
  std::ranges::for_each(sources, [&](const Node* source) {
    uint64_t& depth = own.records.at(source).depth;
    depth = std::min(depth, earliest_user);
  });
  if (is_output) {
    own.outputs.erase(&from);
    own.outputs.insert(to);
  }
}

void Network::remove(const Layer& layer, Location where) {
  Node& node = state().unwrap(layer, where);
  for (const Value* const output : node.outputs()) {
    if (output != nullptr && !output->uses().empty()) {
      throw usage_error(
          where,
          fmt::format("its output '{}' is in use; call replace_all_uses first", output->name()),
          describe(node));
    }
  }
  State::erase(node);
}

size_t Network::remove_unused() {
  for (Graph* const body : state().model.graph->subgraphs()) {
    if (body->owner() == nullptr && state().model.training.empty() &&
        state().builder.graph().parent() == nullptr) {
      body->erase_contents();
    }
  }
  sort_nodes(state().model);
  return remove_dead_nodes(*state().model.graph);
}

}  // namespace graftwork
