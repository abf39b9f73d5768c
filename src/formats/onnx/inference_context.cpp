#include "formats/onnx/inference_context.h"

#include <algorithm>

#include "formats/onnx/export.h"
#include "formats/onnx/value_info.h"
#include "internal/formats/onnx/symbols.h"

namespace graftwork {
namespace {

onnx::TypeProto to_proto(const ValueType& type) {
  onnx::ValueInfoProto declaration;
  onnx_io::put_value_info({}, type, declaration);
  return std::move(*declaration.mutable_type());
}

ValueType from_proto(const onnx::TypeProto* proto) {
  onnx::ValueInfoProto declaration;
  if (proto != nullptr) {
    *declaration.mutable_type() = *proto;
  }
  ValueType type = onnx_io::take_value_type(declaration);
  if (type.other.empty()) {
    type.unmodelled.clear();
  }
  return type;
}

}  // namespace

Inference::NodeContext::NodeContext(Inference& inference, const Node& node)
    : inference_(&inference),
      node_(&node),
      proto_(onnx_io::export_lone_node(node)),
      outputs_(node.outputs().size()) {
  for (const Value* const input : node.inputs()) {
    inputs_.push_back(to_proto(inference.fact(input).type));
  }
}

bool Inference::NodeContext::knows_every_input() const {
  return std::ranges::all_of(node_->inputs(), [&](const Value* input) {
    const ValueType& type = inference_->fact(input).type;
    return input == nullptr || type.dtype != DType::Undefined || !type.other.empty();
  });
}

ValueType Inference::NodeContext::output_type(size_t index) const {
  return from_proto(&outputs_.at(index));
}

const onnx::AttributeProto* Inference::NodeContext::getAttribute(const std::string& name) const {
  const auto found = std::ranges::find(proto_.attribute(), name, &onnx::AttributeProto::name);
  return found == proto_.attribute().end() ? nullptr : &*found;
}

const onnx::TypeProto* Inference::NodeContext::getInputType(size_t index) const {
  const onnx::TypeProto& type = inputs_.at(index);
  return node_->input(index) != nullptr ? &type : nullptr;
}

const onnx::TensorProto* Inference::NodeContext::getInputData(size_t index) const {
  const std::optional<Tensor>& tensor = inference_->fact(node_->input(index)).constant;
  if (!tensor || !onnx_io::inference_may_read(*tensor)) {
    return nullptr;
  }
  const auto [entry, is_new] = data_.try_emplace(index);
  if (is_new) {
    onnx_io::export_whole({.tensor = *tensor}, {}, entry->second);
  }
  return &entry->second;
}

const onnx::TensorShapeProto* Inference::NodeContext::getSymbolicInput(size_t index) const {
  auto elements = inference_->fact(node_->input(index)).elements;
  if (!elements) {
    return nullptr;
  }
  // libonnx takes any symbol for a size.
  std::ranges::replace_if(
      *elements, [](const Dimension& each) { return !each.size && !is_not_negative(each); },
      Dimension());
  return &elements_.try_emplace(index, to_proto({.shape = elements}).tensor_type().shape())
              .first->second;
}

onnx::GraphInferencer* Inference::NodeContext::getGraphAttributeInferencer(
    const std::string& name) {
  const Graph* const graph = node_->attribute_or<Graph*>(name, nullptr);
  if (graph == nullptr) {
    throw onnx::InferenceError("it has no graph '" + name + "'");
  }
  return &bodies_.emplace_back(*this, *graph);
}

std::vector<const onnx::TypeProto*> Inference::NodeContext::Body::doInferencing(
    const std::vector<const onnx::TypeProto*>& input_types,
    const std::vector<const onnx::TensorProto*>& /*input_data*/) {
  // The data is that of the first iteration alone.
  std::vector<ValueType> types;
  std::ranges::transform(input_types, std::back_inserter(types), from_proto);
  context_->inferred_.insert(graph_);
  context_->inference_->infer_graph(*graph_, types);
  std::vector<const onnx::TypeProto*> results;
  for (const Value* const output : graph_->outputs()) {
    results.push_back(&results_.emplace_back(to_proto(context_->inference_->fact(output).type)));
  }
  return results;
}

}  // namespace graftwork
