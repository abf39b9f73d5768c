// Inputs, outputs, constants layers and bodies.

#include <fmt/format.h>

#include <algorithm>

#include "network/state.h"

namespace graftwork {
namespace {

using network::State;
using network::usage_error;

void require_free_name(const State& state, const std::string& name, const Location& where) {
  if (name.empty() || state.free_name(name) != name) {
    throw usage_error(
        where, name.empty() ? "the name is empty" : fmt::format("the name '{}' is taken", name));
  }
}

}  // namespace

Variable Network::input(const std::string& name, DType dtype, const std::vector<Dim>& shape,
                        Location where) {
  require_free_name(state(), name, where);
  const bool is_sound = std::ranges::all_of(shape, [](const Dim& dim) {
    return dim.dimension.is_fixed() || !dim.dimension.symbol.empty();
  });
  if (kind_of(dtype) == DTypeKind::Unknown || !is_sound) {
    throw usage_error(where, "needs a type, and a size from 0 up or a name for each dimension",
                      describe("input", name));
  }
  Value& value = state().model.graph->add_input(name, tensor_type(dtype, shape));
  state().types->assume(value, value.type);
  return state().handle(&value);
}

Variable Network::mark_output(const Variable& variable, const std::string& name, DType dtype,
                              Location where) {
  State& own = state();
  Graph& main = *own.model.graph;
  const Value& given = own.unwrap(variable, where);
  if (&own.builder.graph() != &main || &given.graph() != &main) {
    throw usage_error(where, "an output cannot be marked inside a body");
  }
  const bool casts = dtype != DType::Undefined && dtype != variable.dtype();
  const bool needs_copy = given.producer() == nullptr || variable.is_output();
  if (name != given.name() || casts || needs_copy) {
    require_free_name(own, name, where);
  }
  if (const ValueType type = variable.type(); !type.shape && type.other.empty()) {
    throw usage_error(where, "has no known rank, which an output needs; reshape it",
                      describe("tensor", given.name()));
  }
  Variable result = variable;
  if (casts) {
    result = op("Cast", {variable}, {{"to", static_cast<int64_t>(dtype)}}, where);
  } else if (needs_copy) {
    result = op("Identity", {variable}, {}, where);
  }
  Value& value = own.unwrap(result, where);
  main.rename(value, name);
  main.add_output(value, result.type());
  own.outputs.insert(&value);
  return result;
}

Layer Network::add_layer(const Operator& op, const Variables& inputs, const Attributes& attributes,
                         size_t output_count, Location where) {
  State& own = state();
  own.build(where, [&] {
    return own.builder.add(op, own.operands(inputs, where), attributes, output_count);
  });
  return own.handle(own.builder.added_nodes().back());
}

Network::Variables Network::add_foreign_layer(const Operator& op, const Variables& inputs,
                                              const Attributes& attributes,
                                              const std::vector<ValueType>& output_types,
                                              Location where) {
  State& own = state();
  if (is_default_domain(op.domain) || output_types.empty()) {
    throw usage_error(where, "a foreign layer needs a domain, and an output");
  }
  Node& node =
      own.builder_at(where).add_unchecked(op, own.operands(inputs, where), output_types.size());
  for (const Attribute& attribute : attributes) {
    node.set_attribute(attribute);
  }
  import_domain(own.model, op.domain);
  own.builder.commit(node);
  Variables outputs;
  for (const ValueType& type : output_types) {
    Value& output = *node.output(outputs.size());
    if (type.is_known()) {
      own.types->assume(output, output.type = type);
      outputs.push_back(own.handle(&output));
    } else {
      node.set_output(outputs.size(), nullptr);
      node.graph().erase(output);
      outputs.emplace_back();
    }
  }
  return outputs;
}

Variable Network::op(const std::string& type, const Variables& inputs, const Attributes& attributes,
                     Location where) {
  return add_layer({.type = type}, inputs, attributes, 1, where).output();
}

Graph* Network::body(const std::vector<ValueType>& input_types,
                     const std::function<Variables(const Variables&)>& build, Location where) {
  State& own = state();
  return own.builder_at(where).body(input_types, [&](const rewrite::Exprs& inputs) {
    for (const rewrite::Expr& input : inputs) {
      own.record(*input.value());
    }
    const Variables outputs = build(own.handle(inputs));
    for (const Variable& output : outputs) {
      own.unwrap(output, where);  // None may be left out.
    }
    own.builder_at(where);
    return own.operands(outputs, where);
  });
}

Variable Network::constant(const Tensor& tensor) {
  state().builder.set_scope(state().frames.back().module);
  return state().handle(state().builder.constant(tensor));
}

Variable Network::scalar(double value, DType dtype, Location where) {
  return state().build(where, [&] {
    return state().builder.scalar(value, dtype == DType::Undefined ? default_dtype() : dtype);
  });
}

Variable Network::integers(const std::vector<int64_t>& values) {
  return constant(Tensor::from_integers(values));
}

}  // namespace graftwork
