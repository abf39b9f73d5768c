#include "formats/onnx/export.h"

#include <algorithm>

#include "formats/onnx/value_info.h"
#include "graftwork/graph/verify.h"

namespace graftwork::onnx_io {
namespace {

using onnx::AttributeProto;

constexpr uint64_t kSmallTensorBytes = 1024;
constexpr uint64_t kSmallIntegerListBytes = uint64_t{1} << 20;

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

void put_opsets(const std::vector<Opset>& opsets, Repeated<onnx::OperatorSetIdProto>& protos) {
  for (const Opset& opset : opsets) {
    onnx::OperatorSetIdProto& proto = *protos.Add();
    parse_into(proto, opset.unmodelled);
    GRAFTWORK_PUT_STRING(proto, domain, opset.domain);
    proto.set_version(opset.version);
  }
}

void put_names(std::span<Value* const> values, Repeated<std::string>& names) {
  for (const Value* const value : values) {
    *names.Add() = value != nullptr ? value->name() : "";
  }
}

/// Those from the file come in its order, and the types of new values after them.
void put_declarations(const Graph& graph, Repeated<onnx::ValueInfoProto>& protos) {
  struct Entry {
    uint64_t order;
    const std::string* name;
    const ValueType* type;
  };
  std::vector<Entry> entries;
  for (const Value* const value : graph.values()) {
    if (!value->is_input() && (value->declaration_order || value->type.is_known())) {
      entries.push_back(
          {value->declaration_order.value_or(UINT64_MAX), &value->name(), &value->type});
    }
  }
  for (const LooseDeclaration& loose : graph.loose_declarations) {
    entries.push_back({loose.order, &loose.name, &loose.type});
  }
  std::ranges::stable_sort(entries, {}, &Entry::order);
  for (const Entry& entry : entries) {
    put_value_info(*entry.name, *entry.type, *protos.Add());
  }
}

class ModelExporter {
 public:
  ModelExporter(NodeOrder order, const TensorExporter& export_tensor)
      : order_(order), export_tensor_(&export_tensor) {}

  void put_model(const Model& model, onnx::ModelProto& proto) const {
    parse_into(proto, model.unmodelled);
    proto.set_ir_version(model.format_version);
    GRAFTWORK_PUT_STRING(proto, producer_name, model.producer_name);
    GRAFTWORK_PUT_STRING(proto, producer_version, model.producer_version);
    GRAFTWORK_PUT_STRING(proto, doc_string, model.doc);
    put_opsets(model.opsets, *proto.mutable_opset_import());
    put_properties(model.metadata, *proto.mutable_metadata_props());
    put(model.graph.get(), *proto.mutable_graph());
    for (const Training& training : model.training) {
      put(training, *proto.add_training_info());
    }
    for (const Function& function : model.functions) {
      put(function, *proto.add_functions());
    }
  }

  void put_function(const Function& function, onnx::FunctionProto& proto) const {
    put(function, proto);
  }

  void put_lone_node(const Node& node, onnx::NodeProto& proto) {
    skips_graphs_ = true;
    put(&node, proto);
  }

 private:
  void put(const Graph* graph, onnx::GraphProto& proto) const {
    if (skips_graphs_) {
      return;
    }
    parse_into(proto, graph->unmodelled);
    GRAFTWORK_PUT_STRING(proto, name, graph->name);
    put_nodes(*graph, *proto.mutable_node());
    for (const Value* const value : graph->values()) {
      if (value->initializer() != nullptr) {
        (*export_tensor_)(*value->initializer(), value->name(), *proto.add_initializer());
      } else if (value->sparse_initializer() != nullptr) {
        put_sparse(*value->sparse_initializer(), value->name(), *proto.add_sparse_initializer());
      }
    }
    for (const Value* const input : graph->inputs()) {
      put_value_info(input->name(), input->type, *proto.add_input());
    }
    for (size_t index = 0; index < graph->outputs().size(); ++index) {
      put_value_info(graph->outputs()[index]->name(), graph->output_type(index),
                     *proto.add_output());
    }
    put_declarations(*graph, *proto.mutable_value_info());
  }

  void put(const Function& function, onnx::FunctionProto& proto) const {
    parse_into(proto, function.unmodelled);
    GRAFTWORK_PUT_STRING(proto, name, function.id.type);
    GRAFTWORK_PUT_STRING(proto, domain, function.id.domain);
    GRAFTWORK_PUT_STRING(proto, overload, function.id.overload);
    put_opsets(function.opsets, *proto.mutable_opset_import());
    put_names(function.body->inputs(), *proto.mutable_input());
    put_names(function.body->outputs(), *proto.mutable_output());
    put_nodes(*function.body, *proto.mutable_node());
    put_declarations(*function.body, *proto.mutable_value_info());
    proto.mutable_attribute()->Assign(function.parameters.begin(), function.parameters.end());
    put_each(function.defaults, *proto.mutable_attribute_proto());
  }

  void put(const Training& training, onnx::TrainingInfoProto& proto) const {
    parse_into(proto, training.unmodelled);
    if (training.initialization != nullptr) {
      put(training.initialization, *proto.mutable_initialization());
    }
    if (training.algorithm != nullptr) {
      put(training.algorithm, *proto.mutable_algorithm());
    }
  }

  void put_nodes(const Graph& graph, Repeated<onnx::NodeProto>& protos) const {
    if (order_ == NodeOrder::Topological) {
      put_each(topological_order(graph), protos);
      return;
    }
    for (const Node& node : graph.nodes()) {
      put(&node, *protos.Add());
    }
  }

  void put(const Node* node, onnx::NodeProto& proto) const {
    parse_into(proto, node->unmodelled);
    GRAFTWORK_PUT_STRING(proto, name, node->name());
    GRAFTWORK_PUT_STRING(proto, op_type, node->op.type);
    GRAFTWORK_PUT_STRING(proto, domain, node->op.domain);
    GRAFTWORK_PUT_STRING(proto, overload, node->op.overload);
    put_names(node->inputs(), *proto.mutable_input());
    put_names(node->outputs(), *proto.mutable_output());
    put_each(node->attributes(), *proto.mutable_attribute());
  }

  void put(const Constant& constant, onnx::TensorProto& proto) const {
    (*export_tensor_)(constant, constant.name, proto);
  }

  void put(const SparseConstantPtr& constant, onnx::SparseTensorProto& proto) const {
    put_sparse(*constant, constant->values.name, proto);
  }

  void put_sparse(const SparseConstant& constant, const std::string& name,
                  onnx::SparseTensorProto& proto) const {
    parse_into(proto, constant.unmodelled);
    (*export_tensor_)(constant.values, name, *proto.mutable_values());
    put(constant.indices, *proto.mutable_indices());
    proto.mutable_dims()->Assign(constant.shape.begin(), constant.shape.end());
  }

  template <typename Items, typename Message>
  void put_each(const Items& items, Repeated<Message>& protos) const {
    for (const auto& item : items) {
      put(item, *protos.Add());
    }
  }

  void put(const Attribute& attribute, AttributeProto& proto) const {
    parse_into(proto, attribute.unmodelled);
    GRAFTWORK_PUT_STRING(proto, name, attribute.name);
    GRAFTWORK_PUT_STRING(proto, ref_attr_name, attribute.reference);
    const AttributeProto::AttributeType type = put_attribute_value(attribute, proto);
    if (type != AttributeProto::UNDEFINED) {
      proto.set_type(type);
    }
  }

  AttributeProto::AttributeType put_attribute_value(const Attribute& attribute,
                                                    AttributeProto& proto) const {
    if (const auto* number = attribute.get<float>()) {
      proto.set_f(*number);
      return AttributeProto::FLOAT;
    }
    if (const auto* integer = attribute.get<int64_t>()) {
      proto.set_i(*integer);
      return AttributeProto::INT;
    }
    if (const auto* text = attribute.get<std::string>()) {
      proto.set_s(*text);
      return AttributeProto::STRING;
    }
    if (const auto* constant = attribute.get<Constant>()) {
      put(*constant, *proto.mutable_t());
      return AttributeProto::TENSOR;
    }
    if (const auto* sparse = attribute.get<SparseConstantPtr>()) {
      put(*sparse, *proto.mutable_sparse_tensor());
      return AttributeProto::SPARSE_TENSOR;
    }
    if (const auto* graph = attribute.get<Graph*>()) {
      put(*graph, *proto.mutable_g());
      return AttributeProto::GRAPH;
    }
    return put_attribute_list(attribute, proto);
  }

  AttributeProto::AttributeType put_attribute_list(const Attribute& attribute,
                                                   AttributeProto& proto) const {
    if (const auto* numbers = attribute.get<std::vector<float>>()) {
      proto.mutable_floats()->Assign(numbers->begin(), numbers->end());
      return AttributeProto::FLOATS;
    }
    if (const auto* integers = attribute.get<std::vector<int64_t>>()) {
      proto.mutable_ints()->Assign(integers->begin(), integers->end());
      return AttributeProto::INTS;
    }
    if (const auto* texts = attribute.get<std::vector<std::string>>()) {
      proto.mutable_strings()->Assign(texts->begin(), texts->end());
      return AttributeProto::STRINGS;
    }
    if (const auto* constants = attribute.get<std::vector<Constant>>()) {
      put_each(*constants, *proto.mutable_tensors());
      return AttributeProto::TENSORS;
    }
    if (const auto* sparse = attribute.get<std::vector<SparseConstantPtr>>()) {
      put_each(*sparse, *proto.mutable_sparse_tensors());
      return AttributeProto::SPARSE_TENSORS;
    }
    if (const auto* graphs = attribute.get<std::vector<Graph*>>()) {
      put_each(*graphs, *proto.mutable_graphs());
      return AttributeProto::GRAPHS;
    }
    return AttributeProto::UNDEFINED;
  }

  NodeOrder order_;
  const TensorExporter* export_tensor_;
  bool skips_graphs_ = false;
};

}  // namespace

onnx::ModelProto export_model(const Model& model, NodeOrder order,
                              const TensorExporter& export_tensor) {
  if (model.dialect != Dialect::Onnx) {
    throw Error(ErrorCode::Unsupported, "is not an ONNX model", model.origin.path());
  }
  onnx::ModelProto proto;
  ModelExporter(order, export_tensor).put_model(model, proto);
  return proto;
}

void export_tensor_header(const Constant& constant, const std::string& name,
                          onnx::TensorProto& proto) {
  parse_into(proto, constant.unmodelled);
  const Shape& shape = constant.tensor.shape();
  proto.mutable_dims()->Assign(shape.begin(), shape.end());
  proto.set_data_type(static_cast<int32_t>(constant.tensor.dtype()));
  GRAFTWORK_PUT_STRING(proto, name, name);
  GRAFTWORK_PUT_STRING(proto, doc_string, constant.doc);
  put_properties(constant.metadata, *proto.mutable_metadata_props());
}

void export_whole(const Constant& constant, const std::string& name, onnx::TensorProto& proto) {
  export_tensor_header(constant, name, proto);
  const Tensor& tensor = constant.tensor;
  if (tensor.dtype() != DType::String) {
    proto.set_raw_data(tensor.source()->read_string(0, tensor.byte_size()));
    return;
  }
  for (std::string& text : tensor.leading_strings(tensor.element_count())) {
    proto.add_string_data(std::move(text));
  }
}

bool inference_may_read(const Tensor& tensor) {
  const bool integer_list = tensor.shape().size() <= 1 &&
                            (tensor.dtype() == DType::Int64 || tensor.dtype() == DType::Int32);
  return tensor.byte_size() <= (integer_list ? kSmallIntegerListBytes : kSmallTensorBytes);
}

void export_for_inference(const Constant& constant, const std::string& name,
                          onnx::TensorProto& proto) {
  if (constant.tensor.is_readable() && inference_may_read(constant.tensor)) {
    export_whole(constant, name, proto);
    return;
  }
  export_tensor_header(constant, name, proto);
  // To libonnx, a location that starts with '#' is data held elsewhere in memory.
  set_external_range("#elsewhere", 0, constant.tensor.byte_size(), proto);
}

onnx::FunctionProto export_function(const Function& function) {
  const TensorExporter export_tensor = export_whole;
  onnx::FunctionProto proto;
  ModelExporter(NodeOrder::AsIs, export_tensor).put_function(function, proto);
  return proto;
}

onnx::NodeProto export_lone_node(const Node& node) {
  const TensorExporter export_tensor = export_for_inference;
  onnx::NodeProto proto;
  ModelExporter(NodeOrder::AsIs, export_tensor).put_lone_node(node, proto);
  return proto;
}

void set_external_range(const std::string& location, uint64_t offset, uint64_t length,
                        onnx::TensorProto& proto) {
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  proto.clear_external_data();
  put_properties({{"location", location},
                  {"offset", std::to_string(offset)},
                  {"length", std::to_string(length)}},
                 *proto.mutable_external_data());
}

}  // namespace graftwork::onnx_io
