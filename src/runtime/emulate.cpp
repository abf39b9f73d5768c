#include "runtime/emulate.h"

#include <algorithm>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork {
namespace {

using Side = Schema::Side;

bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

void add_cast(Node& beside, Value& from, Value& to, DType dtype) {
  Node& cast = beside.graph().add_node({.type = "Cast"}, {}, &beside);
  cast.set_input(0, &from);
  cast.set_output(0, &to);
  cast.add_attribute({.name = "to", .value = static_cast<int64_t>(dtype)});
}

/// A weight, or rows of one, that is widened before anything computes with it.
bool is_only_stored(const Value& value) {
  const auto widens_or_picks = [&](const Use& use) {
    return use.node->is("Cast")
               ? use.node->attribute_or<int64_t>("to", 0) == static_cast<int64_t>(DType::Float32)
               : use.node->is("Gather");
  };
  return (value.producer() == nullptr || value.producer()->is("Gather") ||
          value.producer()->is("Cast")) &&
         std::ranges::all_of(value.uses(), widens_or_picks);
}

/// The type variables of the node's half-precision inputs; none if it cannot compute in float32.
std::vector<std::string_view> variables_to_widen(const Node& node, const Schema& schema,
                                                 const Inference& types) {
  const auto is_tensor = [&](const Value* value) { return types.fact(value).type.other.empty(); };
  if (node.is("Cast") || node.is("BitCast") || !subgraphs_of(node).empty() ||
      !std::ranges::all_of(node.inputs(), is_tensor) ||
      !std::ranges::all_of(node.outputs(), is_tensor)) {
    return {};
  }
  std::vector<std::string_view> variables;
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    if (is_half(types.fact(node.input(slot)).type.dtype)) {
      variables.push_back(schema.type_variable(Side::Input, slot));
    }
  }
  // An output whose type is not tied to an input's may follow it all the same.
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (is_half(types.fact(node.output(slot)).type.dtype) &&
        std::ranges::count(variables, schema.type_variable(Side::Output, slot)) == 0) {
      return {};
    }
  }
  return variables;
}

void widen(Node& node, const Inference& types, NameSupply& names) {
  const auto widened = [&](const Value& value) -> Value& {
    return node.graph().add_value(names.fresh(value.name() + "_float32"));
  };
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    if (Value* const input = node.input(slot); is_half(types.fact(input).type.dtype)) {
      node.set_input(slot, &widened(*input));
      add_cast(node, *input, *node.input(slot), DType::Float32);
    }
  }
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (Value* const output = node.output(slot); is_half(types.fact(output).type.dtype)) {
      node.set_output(slot, &widened(*output));
      add_cast(node, *node.output(slot), *output, types.fact(output).type.dtype);
    }
  }
}

}  // namespace

size_t emulate_half_precision(Model& model) {
  sort_nodes(model);
  Inference types(model);
  types.run();
  NameSupply names(model);
  size_t changed = 0;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (Node& node : graph->nodes()) {
      const std::optional<Schema> schema = Schema::find(node, model.opsets);
      if (schema && !variables_to_widen(node, *schema, types).empty()) {
        widen(node, types, names);
        ++changed;
      }
    }
  }
  return changed;
}

DType narrowest_float(const Model& model) {
  Model sorted = copy_model(model);
  Inference types(sorted);
  const bool is_onnx = model.dialect == Dialect::Onnx;
  if (is_onnx) {
    sort_nodes(sorted);
    types.run();
  }
  DType narrowest = DType::Float32;
  for (const Graph* const graph : graphs_within(*sorted.graph)) {
    for (const Value* const value : graph->values()) {
      const DType dtype =
          is_onnx ? types.fact(value).type.dtype : tf::to_dtype(tf::type_of(*value));
      if (is_onnx && is_half(dtype) && is_only_stored(*value)) {
        continue;
      }
      narrowest = is_half(dtype) && narrowest != DType::BFloat16 ? dtype : narrowest;
    }
  }
  return narrowest;
}

}  // namespace graftwork
