// Queries, and edits of layers that exist.

#include <fmt/format.h>

#include <algorithm>

#include "network/state.h"

namespace graftwork {
namespace {

using network::mistake;
using network::State;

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

/// Whether nothing that was inferred from one can be wrong for the other.
bool are_interchangeable(const Fact& left, const Fact& right) {
  const bool may_be_a_shape =
      is_integer(left.type.dtype) || left.type.dtype == DType::Bool || left.constant;
  const bool is_list = !left.type.shape || left.type.shape->size() <= 1;
  return !(may_be_a_shape && is_list) &&
         format_type(declarable(left.type)) == format_type(declarable(right.type));
}

void set_uses(const std::vector<Use>& uses, Value& value) {
  for (const Use& use : uses) {
    use.node->set_input(use.slot, &value);
  }
}

/// Moves the uses, or throws and leaves them if that makes a node invalid.
void move_and_infer(State& state, const std::vector<Use>& uses, Value& from, Value& to,
                    const Location& where) {
  state.infer_all();
  std::unordered_set<const Node*> failed_before;
  for (const InferenceFailure& failure : state.types->failures()) {
    failed_before.insert(failure.node);
  }
  set_uses(uses, to);
  state.infer_all();
  for (const InferenceFailure& failure : state.types->failures()) {
    if (!failed_before.contains(failure.node)) {
      const std::string cause = "would become invalid: " + failure.cause;
      const std::string subject = describe(*failure.node);
      set_uses(uses, from);
      state.infer_all();
      throw mistake(where, cause, subject);
    }
  }
  Graph& main = *state.model.graph;
  for (Value* const value : main.values()) {
    if (value->producer() != nullptr && value->type.shape) {
      value->type.shape = declarable(state.types->fact(value).type).shape;
    }
  }
  for (size_t index = 0; index < main.outputs().size(); ++index) {
    if (const ValueType type = declarable(state.types->fact(main.outputs()[index]).type);
        type.shape) {
      main.output_type(index).shape = type.shape;
    }
  }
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
  if (&from.graph() != &main || &to->graph() != &main || own.graph != &main) {
    throw mistake(where, "only tensors of the main graph can be replaced");
  }
  if (variable.dtype() != replacement.dtype()) {
    throw mistake(where,
                  fmt::format("is {} and its replacement {}; cast it", name_of(variable.dtype()),
                              name_of(replacement.dtype())),
                  describe("tensor", from.name()));
  }
  if (&from == to) {
    return;
  }
  const bool is_output = variable.is_output();
  if (is_output && from.producer() == nullptr) {
    throw mistake(where, "is an output that no layer makes, so its name cannot move",
                  describe("tensor", from.name()));
  }
  if (is_output && (to->producer() == nullptr || replacement.is_output())) {
    to = &own.unwrap(op("Identity", {replacement}, {}, where), where);
  }

  const std::unordered_set<Node*> sources = sources_since(own, *to, from);
  std::vector<Use> uses;
  uint64_t earliest_user = UINT64_MAX;
  for (const Use& use : from.uses()) {
    Node* const user = enclosing_node(use.node, main);
    if (!sources.contains(user)) {
      uses.push_back(use);
      earliest_user = own.records.contains(user)
                          ? std::min(earliest_user, own.records.at(user).depth)
                          : earliest_user;
    }
  }
  if (are_interchangeable(own.types->fact(&from), own.types->fact(to))) {
    set_uses(uses, *to);
  } else {
    move_and_infer(own, uses, from, *to, where);
  }
  for (const Node* const source : sources) {
    uint64_t& depth = own.records.at(source).depth;
    depth = std::min(depth, earliest_user);
  }
  if (is_output) {
    const std::string name = from.name();
    main.rename(from, own.free_name(from.producer()->name() + "_replaced_output"));
    main.rename(*to, name);
    own.outputs.erase(&from);
    own.outputs.insert(to);
  }
}

void Network::remove(const Layer& layer, Location where) {
  Node& node = state().unwrap(layer, where);
  for (const Value* const output : node.outputs()) {
    if (output != nullptr && !output->uses().empty()) {
      throw mistake(
          where,
          fmt::format("its output '{}' is in use; call replace_all_uses first", output->name()),
          describe(node));
    }
  }
  state().erase(node);
}

size_t Network::remove_unused() {
  sort_nodes(state().model);
  return remove_dead_nodes(*state().model.graph);
}

}  // namespace graftwork
