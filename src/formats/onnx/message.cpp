#include "internal/formats/onnx/message.h"

#include <fmt/format.h>

#include <climits>

#include "formats/onnx/export.h"
#include "formats/onnx/load_bytes.h"
#include "graftwork/graph/verify.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

OnnxMessage export_message(const Model& model, bool detaches_everywhere) {
  verify(model);
  OnnxMessage message;
  const auto export_tensor = [&](const Constant& constant, const std::string& name,
                                 onnx::TensorProto& proto) {
    const Tensor& tensor = constant.tensor;
    const Value* const value = model.graph->find_value(name);
    const bool detaches =
        detaches_everywhere || (value != nullptr && value->initializer() == &constant);
    if (tensor.is_absent()) {
      onnx_io::export_tensor_header(constant, name, proto);
    } else if (!detaches || bits_of(tensor.dtype()) == 0 || onnx_io::inference_may_read(tensor)) {
      onnx_io::export_whole(constant, name, proto);
    } else {
      const std::string location = fmt::format("tensor-{}", message.data_files.size());
      onnx_io::export_tensor_header(constant, name, proto);
      onnx_io::set_external_range(location, 0, tensor.byte_size(), proto);
      message.data_files.push_back({location, tensor.source()});
    }
  };
  const onnx::ModelProto proto =
      onnx_io::export_model(model, onnx_io::NodeOrder::Topological, export_tensor);
  if (proto.ByteSizeLong() > INT_MAX) {
    throw Error(ErrorCode::LimitExceeded,
                "has over 2 GiB in Constant nodes, functions and subgraphs, and cannot be run",
                model.origin.path());
  }
  message.bytes = proto.SerializeAsString();
  return message;
}

}  // namespace

OnnxMessage to_message(const Model& model) {
  if (const uint64_t stripped = count_stripped(model); stripped != 0) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("is stripped of {}, so it cannot run; run `graftwork reconstruct`",
                            count_of(stripped, "weight")),
                model.origin.path());
  }
  return export_message(model, /*detaches_everywhere=*/false);
}

OnnxMessage to_skeleton_message(const Model& model) {
  return export_message(model, /*detaches_everywhere=*/true);
}

Model from_message(const OnnxMessage& message) {
  std::map<std::string, SourcePtr> files;
  for (const auto& [location, bytes] : message.data_files) {
    files.emplace(location, bytes);
  }
  Model model = onnx_io::load_bytes(memory_source(message.bytes), [&](const std::string& location) {
    if (!files.contains(location)) {
      throw Error(ErrorCode::NotFound, fmt::format("its data file '{}' is missing", location));
    }
    return files.at(location);
  });
  for (const ConstantSite& site : all_constants(model)) {
    site.constant->placement = Placement::Unspecified;
  }
  return model;
}

std::string to_bytes(const Function& function) {
  return onnx_io::export_function(function).SerializeAsString();
}

Attribute as_reference(const Attribute& attribute, std::string parameter) {
  onnx::AttributeProto kind;
  kind.set_type(onnx_io::export_function({.defaults = {attribute}}).attribute_proto(0).type());
  return {.name = attribute.name,
          .reference = std::move(parameter),
          .unmodelled = kind.SerializeAsString()};
}

}  // namespace graftwork
