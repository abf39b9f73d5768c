#include "formats/onnx/gate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <set>

#include "formats/onnx/typed_data.h"
#include "graftwork/formats/onnx/check.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/weightless.h"

namespace graftwork {
namespace onnx_io {
namespace {

using OpsetProtos = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;
using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

std::string registry_domain(const std::string& domain) {
  return is_default_domain(domain) ? "" : domain;
}

/// TensorRT takes such a node for a plugin even if ONNX has an operator of that name.
bool names_a_plugin(const onnx::NodeProto& node) {
  return std::ranges::any_of(node.attribute(), [](const onnx::AttributeProto& attribute) {
    return attribute.name() == "plugin_namespace" || attribute.name() == "plugin_version";
  });
}

class OperatorVerifier {
 public:
  explicit OperatorVerifier(const onnx::ModelProto& model)
      : requires_opsets_(model.ir_version() >= 3) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_.insert({function.name(), function.domain(), function.overload()});
    }
  }

  void verify(const NodeProtos& nodes, const OpsetProtos& opsets) {
    for (const onnx::NodeProto& node : nodes) {
      verify_node(node, opsets);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        verify(attribute.g().node(), opsets);
        for (const onnx::GraphProto& graph : attribute.graphs()) {
          verify(graph.node(), opsets);
        }
      }
    }
  }

  const std::set<std::string>& undefined() const { return undefined_; }

 private:
  void verify_node(const onnx::NodeProto& node, const OpsetProtos& opsets) {
    const Operator op = {node.op_type(), node.domain(), node.overload()};
    const auto fault = [&](const std::string& cause) {
      return Error(ErrorCode::InvalidInput, cause, {},
                   describe(format_operator(op) + " node", node.name()));
    };
    if (op.type.empty()) {
      throw fault("has no operator");
    }
    const std::string domain = registry_domain(op.domain);
    const auto opset = std::ranges::find_if(
        opsets, [&](const auto& entry) { return registry_domain(entry.domain()) == domain; });
    if (opset == opsets.end()) {
      if (is_standard_operator(op) && requires_opsets_) {
        throw fault("the model imports no opset for it; the file may be cut off");
      }
      if (!functions_.contains(op)) {
        undefined_.insert(format_operator(op));
      }
      return;
    }
    const auto& known_versions = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
    if (!known_versions.contains(domain) || functions_.contains(op) || names_a_plugin(node)) {
      return;
    }
    const onnx::OpSchema* const schema =
        onnx::OpSchemaRegistry::Schema(op.type, static_cast<int>(opset->version()), domain);
    if (schema == nullptr || schema->Deprecated()) {
      undefined_.insert(format_operator(op));
      return;
    }
    try {
      schema->Verify(node);
    } catch (const std::runtime_error& error) {
      throw fault(single_line(error.what()));
    }
  }

  bool requires_opsets_;
  std::set<Operator> functions_;
  std::set<std::string> undefined_;
};

void verify_tensor(const Constant& constant, const std::string& name) {
  const Tensor& tensor = constant.tensor;
  if (tensor.dtype() == DType::Undefined ||
      (tensor.is_absent() && weightless_mark(constant) == WeightlessMark::None)) {
    throw Error(ErrorCode::InvalidInput, "has no data, and is not marked as stripped", {},
                describe("tensor", name));
  }
  if (const TypedDataSource* const typed = TypedDataSource::behind(tensor)) {
    typed->validate_count();
  }
}

}  // namespace

void verify_tensors(const Model& model) {
  for (const ConstantSite& site : all_constants(model)) {
    verify_tensor(*site.constant, site.name);
  }
  for (const SparseConstant* const sparse : all_sparse_constants(model)) {
    verify_tensor(sparse->values, sparse->values.name);
    verify_tensor(sparse->indices, sparse->values.name);
  }
}

std::vector<std::string> verify_operators(const onnx::ModelProto& proto) {
  OperatorVerifier verifier(proto);
  verifier.verify(proto.graph().node(), proto.opset_import());
  for (const onnx::FunctionProto& function : proto.functions()) {
    verifier.verify(function.node(), function.opset_import());
  }
  if (verifier.undefined().empty()) {
    return {};
  }
  return {fmt::format("the model's opsets do not define {}; a runtime needs a plugin for that",
                      fmt::join(verifier.undefined(), ", "))};
}

}  // namespace onnx_io

void load_standard_operators() { is_standard_operator({.type = "Identity"}); }

bool is_standard_operator(const Operator& op) {
  const std::string domain = onnx_io::registry_domain(op.domain);
  return onnx::OpSchemaRegistry::Schema(op.type, domain) != nullptr;
}

}  // namespace graftwork
