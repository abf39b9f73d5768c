#include "graftwork/formats/onnx/load.h"

#include <functional>
#include <utility>

#include "formats/is_folder.h"
#include "formats/onnx/load_bytes.h"
#include "formats/onnx/tensor_import.h"
#include "formats/onnx/value_info.h"
#include "graftwork/formats/tensorflow/load.h"
#include "internal/formats/detect.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace onnx_io {
namespace {

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::vector<Opset> take_opsets(Repeated<onnx::OperatorSetIdProto>& protos) {
  std::vector<Opset> opsets;
  for (onnx::OperatorSetIdProto& proto : protos) {
    Opset& opset = opsets.emplace_back();
    opset.domain = GRAFTWORK_TAKE_STRING(proto, domain);
    opset.version = proto.version();
    proto.clear_version();
    opset.unmodelled = proto.SerializeAsString();
  }
  protos.Clear();
  return opsets;
}

/// A name that nothing defines becomes an undefined value, which `verify` reports.
Value& resolve_or_add(Graph& graph, const std::string& name) {
  Value* const value = graph.resolve(name);
  return value != nullptr ? *value : graph.add_value(name);
}

void take_declarations(Repeated<onnx::ValueInfoProto>& protos, Graph& graph) {
  uint64_t order = 0;
  for (onnx::ValueInfoProto& proto : protos) {
    const std::string name = proto.name();
    Value* const value = graph.find_value(name);
    if (value != nullptr && !value->is_input() && !value->declaration_order) {
      value->type = take_value_type(proto);
      value->declaration_order = order;
    } else {
      graph.loose_declarations.push_back({name, take_value_type(proto), order});
    }
    ++order;
  }
  protos.Clear();
}

/// Moves a parsed skeleton into the IR. It recurses only into subgraphs, whose depth is limited.
class ModelImporter {
 public:
  explicit ModelImporter(TensorImporter& tensors) : tensors_(&tensors) {}

  void import_model(onnx::ModelProto& proto, Model& model) {
    model.format_version = proto.ir_version();
    model.opsets = take_opsets(*proto.mutable_opset_import());
    model.producer_name = GRAFTWORK_TAKE_STRING(proto, producer_name);
    model.producer_version = GRAFTWORK_TAKE_STRING(proto, producer_version);
    model.doc = GRAFTWORK_TAKE_STRING(proto, doc_string);
    model.metadata = take_properties(*proto.mutable_metadata_props());
    import_graph(*proto.mutable_graph(), *model.graph);
    for (onnx::FunctionProto& function : *proto.mutable_functions()) {
      model.functions.push_back(import_function(function));
    }
    for (onnx::TrainingInfoProto& training : *proto.mutable_training_info()) {
      model.training.push_back(import_training(training, *model.graph));
    }
    proto.clear_ir_version();
    proto.clear_graph();
    proto.clear_functions();
    proto.clear_training_info();
    model.unmodelled = proto.SerializeAsString();
  }

 private:
  void import_graph(onnx::GraphProto& proto, Graph& graph) {
    graph.name = GRAFTWORK_TAKE_STRING(proto, name);
    for (const onnx::TensorProto& stand_in : proto.initializer()) {
      Constant constant = tensors_->import(stand_in);
      std::string name = std::exchange(constant.name, {});
      graph.add_initializer(std::move(name), std::move(constant));
    }
    for (onnx::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) {
      graph.add_sparse_initializer(tensors_->import(sparse));
    }
    for (onnx::ValueInfoProto& input : *proto.mutable_input()) {
      Value* const initializer = graph.find_value(input.name());
      Value& value = initializer != nullptr ? *initializer : graph.add_value(input.name());
      graph.mark_input(value);
      value.type = take_value_type(input);
    }
    import_nodes(*proto.mutable_node(), graph);
    take_declarations(*proto.mutable_value_info(), graph);
    for (onnx::ValueInfoProto& output : *proto.mutable_output()) {
      Value& value = resolve_or_add(graph, output.name());
      graph.add_output(value, take_value_type(output));
    }
    proto.clear_initializer();
    proto.clear_sparse_initializer();
    proto.clear_input();
    proto.clear_output();
    graph.unmodelled = proto.SerializeAsString();
  }

  Graph* import_subgraph(onnx::GraphProto& proto, Graph& parent) {
    Graph& subgraph = parent.add_subgraph();
    import_graph(proto, subgraph);
    return &subgraph;
  }

  void import_nodes(Repeated<onnx::NodeProto>& protos, Graph& graph) {
    graph.reserve(protos.size());
    // All outputs are defined before any input is looked up, so the nodes may be in any order.
    for (onnx::NodeProto& proto : protos) {
      Operator op = {.type = GRAFTWORK_TAKE_STRING(proto, op_type),
                     .domain = GRAFTWORK_TAKE_STRING(proto, domain),
                     .overload = GRAFTWORK_TAKE_STRING(proto, overload)};
      Node& node = graph.add_node(std::move(op), GRAFTWORK_TAKE_STRING(proto, name));
      for (const std::string& name : proto.output()) {
        node.set_output(node.outputs().size(), name.empty() ? nullptr : &graph.add_value(name));
      }
    }
    auto proto = protos.begin();
    for (Node& node : graph.nodes()) {
      try {
        connect_node(*proto++, node);
      } catch (const Error& error) {
        throw error.located({}, describe(node));
      }
    }
    protos.Clear();
  }

  void connect_node(onnx::NodeProto& proto, Node& node) {
    for (const std::string& name : proto.input()) {
      node.set_input(node.inputs().size(),
                     name.empty() ? nullptr : &resolve_or_add(node.graph(), name));
    }
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      node.add_attribute(import_attribute(attribute, node.graph()));
    }
    proto.clear_input();
    proto.clear_output();
    proto.clear_attribute();
    node.unmodelled = proto.SerializeAsString();
  }

  Attribute import_attribute(onnx::AttributeProto& proto, Graph& graph) {
    Attribute attribute;
    attribute.name = GRAFTWORK_TAKE_STRING(proto, name);
    attribute.reference = GRAFTWORK_TAKE_STRING(proto, ref_attr_name);
    if (attribute.reference.empty()) {
      attribute.value = take_attribute_value(proto, graph);
    }
    if (!std::holds_alternative<std::monostate>(attribute.value)) {
      proto.clear_type();
    }
    attribute.unmodelled = proto.SerializeAsString();
    return attribute;
  }

  /// Converts each item of a repeated field, and empties the field.
  template <typename List, typename Convert = std::identity>
  static auto take_list(List& list, const Convert& convert = {}) {
    std::vector<std::remove_cvref_t<decltype(convert(*list.begin()))>> items;
    items.reserve(static_cast<size_t>(list.size()));
    for (auto& item : list) {
      items.push_back(convert(item));
    }
    list.Clear();
    return items;
  }

  AttributeValue take_attribute_value(onnx::AttributeProto& proto, Graph& graph) {
    const auto tensor = [&](auto& message) { return tensors_->import(message); };
    const auto subgraph = [&](auto& message) { return import_subgraph(message, graph); };
    AttributeValue value;
    switch (proto.type()) {
      case onnx::AttributeProto::FLOAT:
        value = proto.f();
        proto.clear_f();
        return value;
      case onnx::AttributeProto::INT:
        value = int64_t{proto.i()};
        proto.clear_i();
        return value;
      case onnx::AttributeProto::STRING:
        value = proto.s();
        proto.clear_s();
        return value;
      case onnx::AttributeProto::TENSOR:
        return proto.has_t() ? tensor(*std::unique_ptr<onnx::TensorProto>(proto.release_t()))
                             : value;
      case onnx::AttributeProto::SPARSE_TENSOR:
        return proto.has_sparse_tensor() ? tensor(*std::unique_ptr<onnx::SparseTensorProto>(
                                               proto.release_sparse_tensor()))
                                         : value;
      case onnx::AttributeProto::GRAPH:
        return proto.has_g() ? subgraph(*std::unique_ptr<onnx::GraphProto>(proto.release_g()))
                             : value;
      case onnx::AttributeProto::FLOATS:
        return take_list(*proto.mutable_floats());
      case onnx::AttributeProto::INTS:
        return take_list(*proto.mutable_ints());
      case onnx::AttributeProto::STRINGS:
        return take_list(*proto.mutable_strings());
      case onnx::AttributeProto::TENSORS:
        return take_list(*proto.mutable_tensors(), tensor);
      case onnx::AttributeProto::SPARSE_TENSORS:
        return take_list(*proto.mutable_sparse_tensors(), tensor);
      case onnx::AttributeProto::GRAPHS:
        return take_list(*proto.mutable_graphs(), subgraph);
      default:
        return value;
    }
  }

  Function import_function(onnx::FunctionProto& proto) {
    Function function;
    function.id = {.type = GRAFTWORK_TAKE_STRING(proto, name),
                   .domain = GRAFTWORK_TAKE_STRING(proto, domain),
                   .overload = GRAFTWORK_TAKE_STRING(proto, overload)};
    function.opsets = take_opsets(*proto.mutable_opset_import());
    Graph& body = *function.body;
    body.name = function.id.type;
    for (std::string& name : take_list(*proto.mutable_input())) {
      body.add_input(std::move(name), {});
    }
    import_nodes(*proto.mutable_node(), body);
    take_declarations(*proto.mutable_value_info(), body);
    for (const std::string& name : take_list(*proto.mutable_output())) {
      body.add_output(resolve_or_add(body, name), {});
    }
    function.defaults = take_list(*proto.mutable_attribute_proto(), [&](auto& attribute) {
      return import_attribute(attribute, body);
    });
    function.parameters = take_list(*proto.mutable_attribute());
    function.unmodelled = proto.SerializeAsString();
    return function;
  }

  Training import_training(onnx::TrainingInfoProto& proto, Graph& main_graph) {
    Training training;
    if (proto.has_initialization()) {
      training.initialization = import_subgraph(*proto.mutable_initialization(), main_graph);
    }
    if (proto.has_algorithm()) {
      training.algorithm = import_subgraph(*proto.mutable_algorithm(), main_graph);
    }
    proto.clear_initialization();
    proto.clear_algorithm();
    training.unmodelled = proto.SerializeAsString();
    return training;
  }

  TensorImporter* tensors_;
};

Model load(const SourcePtr& bytes, Origin files, const LoadOptions& options,
           const DataResolver& resolver) {
  Model model = {.origin = std::move(files)};
  Skeleton skeleton = cut_skeleton(*bytes);
  onnx::ModelProto proto;
  parse_into(proto, std::exchange(skeleton.bytes, {}));
  if (!proto.has_graph() || proto.ir_version() <= 0) {
    throw Error(ErrorCode::InvalidInput,
                "is cut off or not an ONNX model: it has no graph or no IR version");
  }
  TensorImporter tensors(std::move(skeleton.tensors), bytes, model.origin.path(),
                         ExternalData(model.origin, options, resolver));
  ModelImporter(tensors).import_model(proto, model);
  tensors.require_all_imported();
  return model;
}

}  // namespace

Model load_bytes(const SourcePtr& bytes, const DataResolver& resolver) {
  return load(bytes, {}, {}, resolver);
}

}  // namespace onnx_io

Model load_onnx(const std::filesystem::path& path, const LoadOptions& options) {
  try {
    if (is_tensorflow(path)) {
      throw Error(ErrorCode::Unsupported,
                  "is a TensorFlow model; `graftwork convert` makes ONNX of it");
    }
    if (is_folder(path)) {
      throw Error(
          ErrorCode::Unsupported,
          "is a folder, as a safetensors checkpoint is; this takes the file of an ONNX model");
    }
    const auto file = std::make_shared<InputFile>(path);
    if (detect_format(*file) != FileFormat::Onnx) {
      throw Error(ErrorCode::Unsupported, "is a safetensors checkpoint, not an ONNX model");
    }
    return onnx_io::load(file_source(file), {.model_file = file}, options, {});
  } catch (const Error& error) {
    throw error.located(path);
  }
}

}  // namespace graftwork
