#include <fmt/format.h>

#include <algorithm>

#include "graftwork/formats/onnx/check.h"
#include "internal/formats/onnx/notes.h"
#include "network/state.h"

namespace graftwork {
namespace {

using network::mistake;

Error stale(const std::string& cause, const std::string& subject = {}) {
  return {ErrorCode::InvalidArgument, cause, {}, subject};
}

Variable combine(const char* type, const Operand& left, const Operand& right) {
  const Variable& known = left.number ? right.variable : left.variable;
  Network network = known.network(right.where);
  if (!right.number && !right.variable.is_given()) {
    throw mistake(right.where, "a variable is empty");
  }
  const auto variable_of = [&](const Operand& operand) {
    return operand.number ? network.scalar(*operand.number, known.dtype(), operand.where)
                          : operand.variable;
  };
  return network.op(type, {variable_of(left), variable_of(right)}, {}, right.where);
}

}  // namespace

std::shared_ptr<network::State> Variable::lock() const {
  std::shared_ptr<network::State> state = state_.lock();
  if (!state) {
    throw stale(is_given() ? "a variable has outlived its network" : "a variable is empty");
  }
  if (value_->is_erased()) {
    throw stale("has been removed", describe("tensor", value_->name()));
  }
  return state;
}

Network Variable::network(Location where) const {
  try {
    return Network(lock());
  } catch (const Error& error) {
    throw error.located(network::format_location(where));
  }
}

std::string Variable::name() const {
  lock();
  return value_->name();
}

ValueType Variable::type() const { return declarable(lock()->types->fact(value_).type); }

DType Variable::dtype() const { return lock()->types->fact(value_).type.dtype; }

int64_t Variable::size(int64_t axis, Location where) const {
  const ValueType own = type();
  const int64_t rank = own.shape ? std::ssize(*own.shape) : 0;
  const int64_t index = axis < 0 ? axis + rank : axis;
  const int64_t size =
      own.shape && index >= 0 && index < rank ? (*own.shape)[index].size.value_or(-1) : -1;
  if (size < 0) {
    throw mistake(where,
                  fmt::format("is {}, which has no fixed size on axis {}", format_type(own), axis),
                  describe("tensor", name()));
  }
  return size;
}

bool Variable::is_input() const {
  const auto state = lock();
  return value_->is_input() && &value_->graph() == state->model.graph.get();
}

bool Variable::is_output() const { return lock()->outputs.contains(value_); }

std::optional<Layer> Variable::producer() const {
  const auto state = lock();
  return value_->producer() != nullptr ? std::optional(state->handle(value_->producer()))
                                       : std::nullopt;
}

std::vector<Layer> Variable::users() const {
  const auto state = lock();
  std::vector<Layer> layers;
  std::unordered_set<const Node*> seen = {nullptr, &value_->graph().results()};
  for (const Use& use : value_->uses()) {
    if (Node* const user = enclosing_node(use.node, value_->graph()); seen.insert(user).second) {
      layers.push_back(state->handle(user));
    }
  }
  return layers;
}

Variable operator+(const Operand& left, const Operand& right) {
  return combine("Add", left, right);
}
Variable operator-(const Operand& left, const Operand& right) {
  return combine("Sub", left, right);
}
Variable operator*(const Operand& left, const Operand& right) {
  return combine("Mul", left, right);
}
Variable operator/(const Operand& left, const Operand& right) {
  return combine("Div", left, right);
}

Variable operator-(const Operand& operand) {
  return operand.variable.network(operand.where).op("Neg", {operand.variable}, {}, operand.where);
}

std::shared_ptr<network::State> Layer::lock() const {
  std::shared_ptr<network::State> state = state_.lock();
  if (!state) {
    throw stale("a layer has outlived its network");
  }
  if (node_->is_erased()) {
    throw stale("has been removed", describe("layer", node_->name()));
  }
  return state;
}

std::string Layer::name() const {
  lock();
  return node_->name();
}

Operator Layer::op() const {
  lock();
  return node_->op;
}

std::string Layer::module() const {
  lock();
  std::string module;
  for (const std::string& part : module_path_of(*node_)) {
    module += (module.empty() ? "" : "/") + part;
  }
  return module;
}

std::vector<Variable> Layer::inputs() const {
  const auto state = lock();
  std::vector<Variable> variables;
  for (Value* const value : node_->inputs()) {
    variables.push_back(value != nullptr ? state->handle(value) : Variable());
  }
  return variables;
}

std::vector<Variable> Layer::outputs() const {
  lock();
  std::vector<Variable> variables;
  for (size_t index = 0; index < node_->outputs().size(); ++index) {
    variables.push_back(node_->output(index) != nullptr ? output(index) : Variable());
  }
  return variables;
}

Variable Layer::output(size_t index) const {
  const auto state = lock();
  if (node_->output(index) == nullptr) {
    throw stale(fmt::format("has no output {}", index), describe(*node_));
  }
  return state->handle(node_->output(index));
}

std::optional<AttributeValue> Layer::attribute(const std::string& name) const {
  lock();
  const Attribute* const found = node_->attribute(name);
  return found != nullptr ? std::optional(found->value) : std::nullopt;
}

std::optional<PluginSpec> Layer::plugin() const {
  if (!is_plugin(*node_, lock()->model)) {
    return std::nullopt;
  }
  PluginSpec spec = {.name = node_->op.type,
                     .version = node_->attribute_or<std::string>("plugin_version", "1"),
                     .name_space = node_->attribute_or<std::string>("plugin_namespace", "")};
  for (const Attribute& attribute : node_->attributes()) {
    if (attribute.name != "plugin_version" && attribute.name != "plugin_namespace" &&
        !attribute.name.starts_with(kFallbackAttribute)) {
      spec.fields.push_back(attribute);
    }
  }
  return spec;
}

}  // namespace graftwork
