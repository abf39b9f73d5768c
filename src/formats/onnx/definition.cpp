// The functions by which ONNX defines some of its operators.

#include <algorithm>
#include <set>

#include "formats/onnx/export.h"
#include "formats/onnx/schema_access.h"
#include "formats/onnx/value_info.h"
#include "internal/formats/onnx/message.h"

namespace graftwork {
namespace {

/// The latest that is not after `opset`, or else the first.
int version_to_use(const std::vector<int>& versions, int64_t opset) {
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? *later : *std::prev(later);
}

std::optional<onnx::FunctionProto> body_for(const onnx::OpSchema& op, const Node& node,
                                            std::span<const ValueType> input_types, int64_t opset) {
  if (op.HasFunction()) {
    return *op.GetFunction(version_to_use(op.function_opset_versions(), opset));
  }
  if (!op.HasContextDependentFunction()) {
    return std::nullopt;
  }
  std::vector<onnx::TypeProto> types;
  for (const ValueType& type : input_types) {
    onnx::ValueInfoProto declaration;
    onnx_io::put_value_info({}, type, declaration);
    types.push_back(declaration.type());
  }
  const onnx::NodeProto call = onnx_io::export_lone_node(node);
  const int version = version_to_use(op.context_dependent_function_opset_versions(), opset);
  onnx::FunctionProto body;
  try {
    if (op.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(call, types), body,
                                         version)) {
      return body;
    }
  } catch (const std::exception&) {
    return std::nullopt;  // The node is invalid, or a type that the body needs is not known.
  }
  return std::nullopt;
}

/// A body does not compute the outputs that its call leaves out.
void fill_missing_outputs(onnx::FunctionProto& body) {
  std::set<std::string> made;
  for (const onnx::NodeProto& node : body.node()) {
    made.insert(node.output().begin(), node.output().end());
  }
  for (const std::string& output : body.output()) {
    if (!made.contains(output) && body.input_size() != 0) {
      onnx::NodeProto& filler = *body.add_node();
      filler.set_op_type("Identity");
      filler.add_input(body.input(0));
      filler.add_output(output);
    }
  }
}

}  // namespace

std::optional<Function> Schema::definition(const Node& node, std::span<const ValueType> input_types,
                                           std::span<const Opset> opsets) const {
  const onnx::OpSchema& op = SchemaAccess::of(*this);
  const int64_t opset = find_opset_version(opsets, op.domain()).value_or(0);
  std::optional<onnx::FunctionProto> body = body_for(op, node, input_types, opset);
  if (!body || !find_fault(node).empty()) {
    return std::nullopt;
  }
  fill_missing_outputs(*body);
  body->set_domain("definition");
  body->clear_attribute();
  for (const auto& [name, attribute] : op.attributes()) {
    if (attribute.default_value.has_type()) {
      *body->add_attribute_proto() = attribute.default_value;
    } else {
      body->add_attribute(name);
    }
  }
  onnx::ModelProto holder;
  holder.set_ir_version(onnx::IR_VERSION);
  holder.mutable_graph()->set_name("definition");
  *holder.add_functions() = std::move(*body);
  return std::move(from_message({.bytes = holder.SerializeAsString()}).functions.front());
}

}  // namespace graftwork
