#include "internal/formats/tensorflow/interface.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "formats/tensorflow/outputs.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/graph/lookup.h"

namespace graftwork::tf {
namespace {

// Up to this version of the format, an empty shape stood for an unknown one.
constexpr int64_t kLastVersionWithoutScalarShapes = 21;

bool is_placeholder(const Node& node) { return is_any_of(node, {"Placeholder", "PlaceholderV2"}); }

void release_inputs(Graph& graph) {
  std::vector<std::pair<Node*, Value*>> declared;
  for (Value* const input : graph.inputs()) {
    declared.emplace_back(source_of(*input), input);
  }
  graph.clear_inputs();
  for (const auto& [node, value] : declared) {
    node->set_output(0, value);
    value->type = {};
  }
}

ValueType type_of_input(const Value& value, int64_t format_version) {
  ValueType type = stated_type(value);
  const Node& node = *value.producer();
  if (type.shape && type.shape->empty() && format_version <= kLastVersionWithoutScalarShapes &&
      node.op.type == "Placeholder" &&
      shapes_in(node, "_output_shapes") != std::vector<PartialShape>{Shape()}) {
    type.shape.reset();
  }
  return type;
}

/// Returns the value that stands for the input from now on.
Value& cut_at(const Input& input, int64_t format_version) {
  Value& value = *input.value;
  Node* const producer = value.producer();
  const auto fault = [&](const std::string& cause) {
    return Error(ErrorCode::InvalidInput, cause, {}, describe("input", value.name()));
  };
  if (producer == nullptr) {
    throw fault("is not made by any node");
  }
  const Type own = base_of(type_of(value));
  if (own == Type::Invalid && input.type.dtype == DType::Undefined) {
    throw fault("has no known type; give it as NAME:[SIZE,...]:DTYPE");
  }
  if (own != Type::Invalid && input.type.dtype != DType::Undefined &&
      input.type.dtype != to_dtype(own)) {
    throw fault(fmt::format("is {}, not {}", name_of(own), graftwork::name_of(input.type.dtype)));
  }
  const PartialShape shape =
      to_partial_shape(input.type.shape ? input.type : type_of_input(value, format_version));
  if (is_placeholder(*producer)) {
    if (input.type.shape) {
      producer->set_attribute(shape_attribute("shape", shape));
      producer->set_attribute(shapes_attribute("_output_shapes", {shape}));
    }
    return value;
  }
  const std::vector<Attribute> attributes = {
      type_attribute("dtype", own != Type::Invalid ? own : from_dtype(input.type.dtype)),
      shape_attribute("shape", shape), shapes_attribute("_output_shapes", {shape})};
  if (&value == producer->output(0) &&
      std::ranges::all_of(producer->outputs().subspan(1), is_unused)) {
    replace_node(*producer, "Placeholder", {}, attributes).clear_control_inputs();
    return value;
  }
  std::string name = value.name();
  std::ranges::replace(name, ':', '_');
  Value& fed = *add_node(value.graph(), "Placeholder", name, {}, attributes, producer).output(0);
  value.replace_uses_with(fed);
  return fed;
}

void declare_input(Value& value, int64_t format_version) {
  if (!value.is_input()) {
    value.type = type_of_input(value, format_version);
    value.producer()->set_output(0, nullptr);
    value.graph().mark_input(value);
  }
}

/// Who asks for a variable wants its value, and not its handle.
Value& tensor_of(Value& value) {
  const Node* const producer = value.producer();
  if (producer == nullptr || producer->op.type != "VarHandleOp") {
    return value;
  }
  return *add_node(value.graph(), "ReadVariableOp", producer->name() + "/value", {&value},
                   {type_attribute("dtype", type_in(*producer, "dtype"))})
              .output(0);
}

Error no_outputs(const Model& model) {
  const auto signatures = std::ranges::find(model.metadata, kSignaturesKey, &Property::key);
  std::string cause = "has no outputs that can be detected; name them with the option `outputs`";
  if (signatures != model.metadata.end()) {
    cause = fmt::format("has the signatures {}; choose one with the option `signature`",
                        signatures->value);
  } else if (std::ranges::all_of(model.graph->nodes(), is_variable)) {
    cause =
        "is a checkpoint with no graph; export a SavedModel; or give a .meta or graph file with "
        "the option `ckpt`";
  }
  return {ErrorCode::InvalidInput, cause, model.origin.path()};
}

}  // namespace

void set_interface(Model& model, const std::vector<Input>& inputs,
                   const std::vector<Value*>& outputs) {
  Graph& graph = *model.graph;
  std::vector<std::pair<Value*, ValueType>> results;
  for (Value* const output : outputs) {
    Value& tensor = tensor_of(*output);
    results.emplace_back(&tensor,
                         is_graph_output(tensor) ? declared_type(tensor) : stated_type(tensor));
  }
  release_inputs(graph);
  graph.clear_outputs();
  for (const auto& [value, type] : results) {
    graph.add_output(*value, type);
  }
  std::vector<Value*> fed;
  for (const Input& input : inputs) {
    if (std::ranges::count(fed, input.value) == 0) {
      const std::string name = input.value->name();
      fed.push_back(&cut_at(input, model.format_version));
      for (Property& key : model.signature_keys) {
        key.value = key.value == name ? fed.back()->name() : key.value;
      }
    }
  }
  const std::vector<Node*> needed = nodes_needed_by(output_nodes(graph));
  const std::unordered_set<const Node*> is_needed(needed.begin(), needed.end());
  for (const Node& node : graph.nodes()) {
    if (is_placeholder(node) && is_needed.contains(&node)) {
      fed.push_back(node.output(0));
    }
  }
  for (Value* const value : fed) {
    declare_input(*value, model.format_version);
  }
}

std::vector<Value*> choose_outputs(const Model& model, const std::vector<std::string>& names,
                                   const std::vector<std::string>& excluded) {
  const bool takes_own = names.empty() || marks_all(names);
  if (model.dialect == Dialect::TensorFlow && takes_own && model.graph->outputs().empty()) {
    throw no_outputs(model);
  }
  std::vector<Value*> outputs = select_outputs(model, names, excluded);
  if (model.dialect == Dialect::TensorFlow && marks_all(names)) {
    const std::unordered_set<const Value*> inner = inner_results(*model.graph);
    std::erase_if(outputs, [&](const Value* value) {
      return !inner.contains(value) && !is_graph_output(*value);
    });
  }
  return outputs;
}

std::string signature_key_of(const Model& model, const Value& value) {
  const auto found = std::ranges::find(model.signature_keys, value.name(), &Property::value);
  return found == model.signature_keys.end() ? "" : found->key;
}

std::optional<std::string> output_key_of(const Model& model, size_t index) {
  const std::span<Value* const> outputs = model.graph->outputs();
  // The keys of the inputs come first, and an output may be an input.
  auto later = std::ranges::count(outputs.subspan(index + 1), outputs[index]);
  for (const Property& key : std::views::reverse(model.signature_keys)) {
    if (key.value == outputs[index]->name() && later-- == 0) {
      return key.key;
    }
  }
  return std::nullopt;
}

void copy_interface(const Model& from, Model& to) {
  std::vector<Input> inputs;
  for (const Value* const input : from.graph->inputs()) {
    inputs.push_back({&require_value(to, input->name())});
  }
  std::vector<Value*> outputs;
  for (const Value* const output : from.graph->outputs()) {
    outputs.push_back(&require_value(to, output->name()));
  }
  set_interface(to, inputs, outputs);
}

}  // namespace graftwork::tf
