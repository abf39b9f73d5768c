#pragma once

#include <functional>
#include <string>

#include "formats/onnx/proto.h"
#include "graftwork/graph/model.h"

namespace graftwork::onnx_io {

/// Fills in the message for a constant, which is to go by `name`.
using TensorExporter =
    std::function<void(const Constant&, const std::string& name, onnx::TensorProto&)>;

enum class NodeOrder : uint8_t { AsIs, Topological };

/// The model as protobuf messages. What becomes of the tensors is up to `export_tensor`.
onnx::ModelProto export_model(const Model& model, NodeOrder order,
                              const TensorExporter& export_tensor);

/// Everything of a constant's message but its data.
void export_tensor_header(const Constant& constant, const std::string& name,
                          onnx::TensorProto& proto);

/// The whole message, data included.
void export_whole(const Constant& constant, const std::string& name, onnx::TensorProto& proto);

/// Shape inference reads the values of shapes, axes and scales, and of nothing large.
bool inference_may_read(const Tensor& tensor);

/// With the data only if inference may read it.
void export_for_inference(const Constant& constant, const std::string& name,
                          onnx::TensorProto& proto);

onnx::FunctionProto export_function(const Function& function);

/// A node for inference, with its subgraphs left empty.
onnx::NodeProto export_lone_node(const Node& node);

/// Says that the tensor's data is in another file.
void set_external_range(const std::string& location, uint64_t offset, uint64_t length,
                        onnx::TensorProto& proto);

}  // namespace graftwork::onnx_io
