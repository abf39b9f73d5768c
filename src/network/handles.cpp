#include <fmt/format.h>

#include <algorithm>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/tensor/measure.h"
#include "internal/formats/onnx/notes.h"
#include "internal/tensor/cast.h"
#include "network/state.h"

namespace graftwork {
namespace {

using network::combine;
using network::compute;
using network::usage_error;
using rewrite::Expr;

constexpr uint64_t kMostCheckedIntegers = uint64_t{1} << 20;

Error stale(const std::string& cause, const std::string& subject = {}) {
  return {ErrorCode::InvalidArgument, cause, {}, subject};
}

/// Whether the tensor means the same in that type. Floats round, as a parameter's do.
bool can_take_type(const Tensor& tensor, DType dtype) {
  const DType own = tensor.dtype();
  if (kind_of(dtype) == DTypeKind::Float) {
    return is_integer(own) || (kind_of(own) == DTypeKind::Float && bits_of(own) >= 16);
  }
  if (!is_integer(dtype) || !is_integer(own) || tensor.element_count() > kMostCheckedIntegers) {
    return false;
  }
  return tensor.leading_numbers(kMostCheckedIntegers) ==
         cast_tensor(tensor, dtype).leading_numbers(kMostCheckedIntegers);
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
  return Network(network::State::of(*this, where).shared_from_this());
}

Variable Variable::constant_like(const Tensor& tensor, Location where) const {
  if (!can_take_type(tensor, dtype())) {
    return network(where).constant(tensor);
  }
  if (kind_of(dtype()) == DTypeKind::Float && !tensor.is_absent() &&
      largest_value(tensor.dtype()) > largest_value(dtype())) {
    const Statistics values = summarize_tensor(tensor);
    if (const double largest = std::max(values.max, -values.min);
        largest > largest_value(dtype())) {
      throw usage_error(where, fmt::format("{} cannot hold {}", name_of(dtype()), largest));
    }
  }
  return network(where).constant(cast_tensor(tensor, dtype()));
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
    throw usage_error(
        where, fmt::format("is {}, which has no fixed size on axis {}", format_type(own), axis),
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

Variable network::combine(Expr (*function)(const rewrite::Operand&, const rewrite::Operand&),
                          const Operand& left, const Operand& right) {
  const Location& where = right.where;
  const Variable& known = left.variable.is_given() ? left.variable : right.variable;
  State& state = State::of(known, where);
  const auto operand = [&](const Operand& given) -> rewrite::Operand {
    if (given.number) {
      return *given.number;
    }
    const Variable variable =
        given.tensor ? known.constant_like(*given.tensor, where) : given.variable;
    state.unwrap(variable, where);  // It may not be left out.
    return state.operand(variable, where);
  };
  return state.build(where, [&] { return function(operand(left), operand(right)); });
}

Variable operator+(const Operand& left, const Operand& right) {
  return combine(rewrite::operator+, left, right);
}
Variable operator-(const Operand& left, const Operand& right) {
  return combine(rewrite::operator-, left, right);
}
Variable operator*(const Operand& left, const Operand& right) {
  return combine(rewrite::operator*, left, right);
}
Variable operator/(const Operand& left, const Operand& right) {
  return combine(rewrite::operator/, left, right);
}
Variable operator<(const Operand& left, const Operand& right) {
  return combine(rewrite::operator<, left, right);
}
Variable operator>(const Operand& left, const Operand& right) {
  return combine(rewrite::operator>, left, right);
}
Variable operator<=(const Operand& left, const Operand& right) {
  return combine(rewrite::operator<=, left, right);
}
Variable operator>=(const Operand& left, const Operand& right) {
  return combine(rewrite::operator>=, left, right);
}
Variable operator&(const Operand& left, const Operand& right) {
  return combine(rewrite::operator&, left, right);
}
Variable operator|(const Operand& left, const Operand& right) {
  return combine(rewrite::operator|, left, right);
}

Variable operator-(const Operand& operand) {
  return compute(operand.where, [](const Expr& x) { return -x; }, operand.variable);
}

Variable operator!(const Operand& operand) {
  return compute(operand.where, [](const Expr& x) { return !x; }, operand.variable);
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
