// Inputs, outputs, constants and checked layers.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "graftwork/formats/onnx/check.h"
#include "internal/formats/onnx/schema.h"
#include "internal/tensor/cast.h"
#include "network/state.h"

namespace graftwork {
namespace {

using network::mistake;
using network::State;

constexpr uint64_t kLargestSharedConstant = 64;

void require_free_name(const State& state, const std::string& name, const Location& where) {
  if (name.empty() || state.free_name(name) != name) {
    throw mistake(where,
                  name.empty() ? "the name is empty" : fmt::format("the name '{}' is taken", name));
  }
}

/// libonnx would say it too, but not which inputs.
std::string find_mixed_types(const Node& node, const Schema& schema, const Inference& types) {
  std::map<std::string_view, const Value*> firsts;
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    const Value* const input = node.input(slot);
    const DType dtype = types.fact(input).type.dtype;
    const std::string_view variable = schema.type_variable(Schema::Side::Input, slot);
    if (dtype == DType::Undefined || variable.empty() || !subgraphs_of(node).empty()) {
      continue;
    }
    const Value* const first = firsts.emplace(variable, input).first->second;
    if (const DType expected = types.fact(first).type.dtype; dtype != expected) {
      return fmt::format("mixes {} '{}' with {} '{}'; cast one of them", name_of(expected),
                         first->name(), name_of(dtype), input->name());
    }
  }
  return {};
}

/// Faults that libonnx's inference lets through, and that a runtime would stop at.
std::string find_misfit(const Node& node, const Inference& types) {
  using Dimensions = std::vector<Dimension>;
  const Dimensions input = types.fact(node.input(0)).type.shape.value_or(Dimensions());
  const Shape operand = types.fact(node.input(1)).type.fixed_shape().value_or(Shape());
  if (node.is("Concat") && std::ranges::count(node.inputs(), nullptr) != 0) {
    return "an input is empty";
  }
  if (node.is("Transpose") && !input.empty() &&
      node.attribute_or("perm", Shape(input.size())).size() != input.size()) {
    return "its perm does not name each axis";
  }
  if (node.is("LayerNormalization") && !input.empty() && !operand.empty() && operand.back() != 1 &&
      input.back().size.value_or(operand.back()) != operand.back()) {
    return "its scale does not fit its input";
  }
  if (!node.is("Conv") || input.size() < 2 || operand.size() < 2) {
    return {};
  }
  const int64_t channels = operand[1] * node.attribute_or<int64_t>("group", 1);
  if (input[1].size.value_or(channels) != channels) {
    return "its weight is for another number of channels";
  }
  const Dimensions result = types.fact(node.output(0)).type.shape.value_or(Dimensions());
  for (size_t axis = 2;
       axis < std::min(input.size(), result.size()) && node.attribute("auto_pad") == nullptr;
       ++axis) {
    if (input[axis].is_fixed() && result[axis].size.value_or(0) == 0) {
      return "its kernel is larger than its padded input";
    }
  }
  return {};
}

/// Returns what is wrong with the node, if anything.
std::string complete_and_infer(State& state, Node& node, const Network::Attributes& attributes) {
  const std::optional<Schema> schema = Schema::find(node.op, state.model.opsets);
  const bool is_call = std::ranges::count(state.model.functions, node.op, &Function::id) != 0;
  if (!is_call && (!schema || schema->is_deprecated())) {
    return is_standard_operator(node.op) ? "is not in the network's opset"
                                         : "is no ONNX operator; a plugin needs add_plugin";
  }
  for (Attribute attribute : attributes) {
    if (std::ranges::any_of(attribute.all<Graph*>(), [](const Graph* body) {
          return body == nullptr || body->is_erased();
        })) {
      return fmt::format("its {} is null, or went with a layer that was refused; build it again",
                         attribute.name);
    }
    if (const auto kind = schema ? schema->attribute_kind(attribute.name) : std::nullopt) {
      attribute.value = in_kind(attribute, *kind);
    }
    node.set_attribute(std::move(attribute));
  }
  if (std::string mixed = schema ? find_mixed_types(node, *schema, *state.types) : "";
      !mixed.empty()) {
    return mixed;
  }
  std::string failure = state.types->infer_new(node);
  failure = failure.empty() ? find_misfit(node, *state.types) : failure;
  if (!failure.empty()) {
    std::vector<std::string> inputs;
    for (const Value* const input : node.inputs()) {
      inputs.push_back(input != nullptr ? format_type(declarable(state.types->fact(input).type))
                                        : "none");
    }
    failure += fmt::format(" (its inputs are {})", fmt::join(inputs, "; "));
  }
  return failure;
}

/// Makes a subgraph the one being built, and takes it back unless it is finished.
class BodyUnderConstruction {
 public:
  explicit BodyUnderConstruction(State& state) : state_(&state), outer_(state.graph) {
    state.graph = &outer_->add_subgraph();
  }

  ~BodyUnderConstruction() {
    if (!is_finished_) {
      state_->graph->erase_contents();
    }
    state_->graph = outer_;
  }

  BodyUnderConstruction(const BodyUnderConstruction&) = delete;
  BodyUnderConstruction& operator=(const BodyUnderConstruction&) = delete;

  Graph* finish() {
    is_finished_ = true;
    return state_->graph;
  }

 private:
  State* state_;
  Graph* outer_;
  bool is_finished_ = false;
};

}  // namespace

Variable Network::input(const std::string& name, DType dtype, const std::vector<Dim>& shape,
                        Location where) {
  require_free_name(state(), name, where);
  const bool is_sound = std::ranges::all_of(shape, [](const Dim& dim) {
    return dim.dimension.is_fixed() || !dim.dimension.symbol.empty();
  });
  if (kind_of(dtype) == DTypeKind::Unknown || !is_sound) {
    throw mistake(where, "needs a type, and a size from 0 up or a name for each dimension",
                  describe("input", name));
  }
  Value& value = state().model.graph->add_input(name, tensor_type(dtype, shape));
  state().types->assume(value, value.type);
  return state().handle(&value);
}

Variable Network::mark_output(const Variable& variable, const std::string& name, DType dtype,
                              Location where) {
  State& own = state();
  const Value& given = own.unwrap(variable, where);
  if (own.graph != own.model.graph.get() || &given.graph() != own.graph) {
    throw mistake(where, "an output cannot be marked inside a body");
  }
  const bool casts = dtype != DType::Undefined && dtype != variable.dtype();
  const bool needs_copy = given.producer() == nullptr || variable.is_output();
  if (name != given.name() || casts || needs_copy) {
    require_free_name(own, name, where);
  }
  if (const ValueType type = variable.type(); !type.shape && type.other.empty()) {
    throw mistake(where, "has no known rank, which an output needs; reshape it",
                  describe("tensor", given.name()));
  }
  Variable result = variable;
  if (casts) {
    result = op("Cast", {variable}, {{"to", static_cast<int64_t>(dtype)}}, where);
  } else if (needs_copy) {
    result = op("Identity", {variable}, {}, where);
  }
  Value& value = own.unwrap(result, where);
  own.graph->rename(value, name);
  own.graph->add_output(value, result.type());
  own.outputs.insert(&value);
  return result;
}

Layer Network::add_layer(const Operator& op, const Variables& inputs, const Attributes& attributes,
                         size_t output_count, Location where) {
  State& own = state();
  Node& node = own.draft(op, inputs, output_count, where);
  std::string failure;
  try {
    failure = complete_and_infer(own, node, attributes);
  } catch (const Error& error) {
    failure = error.cause();
  }
  if (!failure.empty()) {
    const std::string subject = describe("layer", node.name());
    own.discard(node);
    throw mistake(where, failure, subject);
  }
  return own.commit(node, where);
}

Variable Network::op(const std::string& type, const Variables& inputs, const Attributes& attributes,
                     Location where) {
  return add_layer({.type = type}, inputs, attributes, 1, where).output();
}

Graph* Network::body(const std::vector<ValueType>& input_types,
                     const std::function<Variables(const Variables&)>& build, Location where) {
  State& own = state();
  BodyUnderConstruction construction(own);
  Graph& graph = *own.graph;
  graph.name = own.next_name("body");
  Variables inputs;
  for (const ValueType& type : input_types) {
    Value& value = own.add_value(graph, fmt::format("{}_input_{}", graph.name, inputs.size()));
    value.type = type;
    graph.mark_input(value);
    own.types->assume(value, type);
    inputs.push_back(own.handle(&value));
  }
  for (Variable output : build(inputs)) {
    // A body's outputs must be its own, and distinct.
    if (const Value& value = own.unwrap(output, where);
        &value.graph() != &graph || value.is_input() || is_graph_output(value)) {
      output = op("Identity", {output}, {}, where);
    }
    graph.add_output(own.unwrap(output, where), output.type());
  }
  return construction.finish();
}

Variable Network::constant(const Tensor& tensor) {
  State& own = state();
  Value* unshared = nullptr;
  const uint64_t size = tensor.source()->size();
  Value*& value =
      size > kLargestSharedConstant
          ? unshared
          : own.small_constants[format_type(ValueType::tensor(tensor.dtype(), tensor.shape())) +
                                tensor.source()->read_string(0, size)];
  if (value == nullptr || value->is_erased()) {
    value = &own.model.graph->add_initializer(own.free_name(own.next_name("constant")),
                                              {.tensor = tensor});
    own.types->assume(*value, tensor);
    own.built_constants.insert(value);
  }
  return own.handle(value);
}

Variable Network::scalar(double value, DType dtype, Location where) {
  dtype = dtype == DType::Undefined ? default_dtype() : dtype;
  const bool is_float = kind_of(dtype) == DTypeKind::Float;
  if (is_float && !std::isfinite(value)) {
    return constant(cast_tensor(
        {DType::Float64, {}, memory_source({reinterpret_cast<const char*>(&value), sizeof(value)})},
        dtype));
  }
  if (!can_cast(DType::Float64, dtype) ||
      (is_float ? std::abs(value) > largest_value(dtype)
                : decode_element(dtype, encode_element(dtype, value)) != value)) {
    throw mistake(where, fmt::format("{} cannot hold {}", name_of(dtype), value));
  }
  const bool is_lost = is_float
                           ? value != 0 && decode_element(dtype, encode_element(dtype, value)) == 0
                           : std::abs(value) >= 0x1p53;
  if (is_lost) {
    throw mistake(where,
                  fmt::format("{} would not survive as a {} scalar; make a constant of a tensor",
                              value, name_of(dtype)));
  }
  return constant(Tensor::from_numbers(dtype, {}, std::vector{value}));
}

Variable Network::integers(const std::vector<int64_t>& values) {
  return constant(Tensor::from_integers(values));
}

}  // namespace graftwork
