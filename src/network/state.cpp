#include "network/state.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "internal/analysis/shapes.h"
#include "internal/analysis/type_guard.h"
#include "internal/formats/onnx/notes.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::network {

std::string format_location(const Location& where) {
  const std::string_view path = where.file;
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.line);
}

Error usage_error(const Location& where, const std::string& cause, const std::string& subject) {
  return {ErrorCode::InvalidArgument, cause, format_location(where), subject};
}

bool values_may_decide_shapes(const Value& value, const Inference& types) {
  const Fact& fact = types.fact(&value);
  const bool is_list = !fact.type.shape || fact.type.shape->size() <= 1;
  if (!fact.constant &&
      !(is_list && (is_integer(fact.type.dtype) || fact.type.dtype == DType::Bool))) {
    return false;
  }
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Node& user = *use.node;
    const Fact& result = types.fact(user.output(0));
    const bool only_computes = user.is("Add") || user.is("Sub") || user.is("Mul") ||
                               user.is("Div") || user.is("Pow") || user.is("Gather");
    const bool is_weight = !is_list && kind_of(fact.type.dtype) == DTypeKind::Float;
    return !is_weight && (!only_computes || result.constant || result.elements);
  });
}

namespace {

/// A loaded vector is a gain, a variance or a bias, by where it goes.
std::optional<double> usual_value_of(const Value& value) {
  if (value.initializer()->tensor.shape().size() > 1 || value.uses().empty()) {
    return std::nullopt;
  }
  const auto [user, slot] = value.uses().front();
  const bool scales = user->op.type.find("Norm") != std::string::npos && (slot == 1 || slot == 4);
  return scales || user->is("Mul") || user->is("Div") ? 1 : 0;
}

}  // namespace

State::State(Model loaded) : model(std::move(loaded)), plugin_nodes(model), builder(*this) {
  separate_initializers_from_inputs(model);
  infer_all();
  Graph* const graph = model.graph.get();
  for (Graph* const each : graphs_within(*graph)) {
    for (Node& node : each->nodes()) {
      record(node, fmt::format("{}", fmt::join(module_path_of(node), "/")));
    }
    for (Value* const value : each->values()) {
      record(*value);
    }
  }
  outputs.insert(graph->outputs().begin(), graph->outputs().end());
  for (Value* const value : graph->values()) {
    if (value->initializer() != nullptr && value->initializer()->tensor.is_absent()) {
      parameters[value->name()] = {value, {.usual_value = usual_value_of(*value)}};
    }
  }
}

void State::infer_all() {
  sort_nodes(model);
  types = infer_shapes(model);
  builder.set_facts(*types);
}

void State::change_shapes(const std::function<void()>& edit, const std::function<void()>& undo,
                          const std::string& location) {
  sort_nodes(model);
  TypeGuard guard(model);
  edit();
  try {
    guard.check();
  } catch (const Error& error) {
    undo();
    throw Error(ErrorCode::InvalidArgument, error.cause(), location, error.subject());
  }
  guard.refresh();
  infer_all();
}

Value& State::unwrap(const Variable& variable, const Location& where) const {
  if (variable.state_.lock().get() != this) {
    throw usage_error(
        where, variable.is_given() ? "a variable is of another network" : "a variable is empty");
  }
  if (variable.value_->is_erased()) {
    throw usage_error(where, "has been removed", describe("tensor", variable.value_->name()));
  }
  return *variable.value_;
}

Node& State::unwrap(const Layer& layer, const Location& where) const {
  if (layer.state_.lock().get() != this) {
    throw usage_error(where, "a layer is of another network");
  }
  if (layer.node_->is_erased()) {
    throw usage_error(where, "has been removed", describe("layer", layer.node_->name()));
  }
  return *layer.node_;
}

rewrite::Expr State::operand(const Variable& variable, const Location& where) {
  Value* const value = variable.is_given() ? &unwrap(variable, where) : nullptr;
  if (value != nullptr && builder.graph().resolve(value->name()) != value) {
    throw usage_error(where, "exists only inside a body", describe("tensor", value->name()));
  }
  return builder.expr(value);
}

rewrite::Exprs State::operands(const Network::Variables& variables, const Location& where) {
  rewrite::Exprs exprs;
  for (const Variable& variable : variables) {
    exprs.push_back(operand(variable, where));
  }
  return exprs;
}

Network::Variables State::handle(const rewrite::Exprs& exprs) {
  Network::Variables variables;
  for (const rewrite::Expr& x : exprs) {
    variables.push_back(handle(x));
  }
  return variables;
}

State& State::of(const Variable& variable, const Location& where) {
  try {
    return *variable.lock();
  } catch (const Error& error) {
    throw error.located(format_location(where));
  }
}

NetworkBuilder& State::builder_at(const Location& where) {
  builder.set_scope(frames.back().module);
  builder.source_line = format_location(where);
  return builder;
}

std::string State::free_name(const std::string& wanted) const {
  std::string name = wanted;
  for (size_t number = 1; model.graph->find_value(name) != nullptr || inner_values.contains(name);
       ++number) {
    name = fmt::format("{}_{}", wanted, number);
  }
  return name;
}

uint64_t State::depth_of(const Value& value) const {
  const auto found = records.find(value.producer());
  return found == records.end() ? 0 : found->second.depth;
}

void State::record(Node& node, const std::string& module) {
  uint64_t depth = 0;
  for (const Value* const value : values_read_by(node)) {
    depth = std::max(depth, depth_of(*value));
  }
  records.emplace(&node, NodeRecord{records.size(), depth + 1});
  nodes_by_module[module].push_back(&node);
  if (!node.name().empty()) {
    nodes_by_name.emplace(node.name(), &node);
  }
}

void State::record(Value& value) {
  if (&value.graph() != model.graph.get()) {
    inner_values.emplace(value.name(), &value);
  }
}

void State::erase(Node& node) {
  const std::vector<Value*> read = values_read_by(node);
  node.graph().erase(node);
  for (Value* const value : read) {
    if (value->initializer() != nullptr && value->uses().empty() && !value->is_input()) {
      value->graph().erase(*value);
    }
  }
}

}  // namespace graftwork::network
