#include <algorithm>
#include <array>

#include "formats/onnx/export.h"
#include "formats/onnx/schema_access.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

using onnx::AttributeProto;

constexpr int64_t kFirstVersionWithPlainInitializers = 4;

const onnx::OpSchema::FormalParameter* port_of(const Schema& schema, Schema::Side side,
                                               size_t slot) {
  const onnx::OpSchema& op = SchemaAccess::of(schema);
  const auto& ports = side == Schema::Side::Input ? op.inputs() : op.outputs();
  if (slot < ports.size()) {
    return &ports[slot];
  }
  const bool repeats = !ports.empty() && ports.back().GetOption() == onnx::OpSchema::Variadic;
  return repeats ? &ports.back() : nullptr;
}

AttributeValue plain_value(AttributeProto::AttributeType type, const AttributeProto& proto) {
  switch (type) {
    case AttributeProto::FLOAT:
      return proto.f();
    case AttributeProto::INT:
      return int64_t{proto.i()};
    case AttributeProto::STRING:
      return proto.s();
    case AttributeProto::FLOATS:
      return std::vector<float>(proto.floats().begin(), proto.floats().end());
    case AttributeProto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    default:
      return {};
  }
}

/// A scalar for an attribute that holds one `T`, and a vector for a list.
template <typename T>
std::optional<Tensor> tensor_of(const Attribute& attribute, DType dtype) {
  const bool is_list = attribute.get<std::vector<T>>() != nullptr;
  if (!is_list && attribute.get<T>() == nullptr) {
    return std::nullopt;
  }
  const std::span<const T> values = attribute.all<T>();
  const Shape shape = is_list ? Shape{std::ssize(values)} : Shape();
  if constexpr (std::is_same_v<T, std::string>) {
    return Tensor::from_strings(shape, values);
  } else {
    const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    return Tensor(dtype, shape, memory_source(bytes));
  }
}

}  // namespace

std::optional<Schema> Schema::find(const Operator& op, std::span<const Opset> opsets) {
  const std::string domain = is_default_domain(op.domain) ? "" : op.domain;
  const std::optional<int64_t> version = find_opset_version(opsets, domain);
  if (!version || *version < 0 || *version > INT32_MAX) {
    return std::nullopt;
  }
  const onnx::OpSchema* const schema =
      onnx::OpSchemaRegistry::Schema(op.type, static_cast<int>(*version), domain);
  // That lookup has filled the table of versions.
  if (schema == nullptr ||
      *version > onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at(domain).second) {
    return std::nullopt;
  }
  return Schema(schema);
}

std::optional<Schema> Schema::find(const Node& node, std::span<const Opset> opsets) {
  return names_a_plugin(node) ? std::nullopt : find(node.op, opsets);
}

bool Schema::is_deprecated() const { return SchemaAccess::of(*this).Deprecated(); }

std::string Schema::find_fault(const Node& node) const {
  try {
    SchemaAccess::of(*this).Verify(onnx_io::export_lone_node(node));
    return {};
  } catch (const std::runtime_error& error) {
    return single_line(error.what());
  }
}

int64_t format_version_for(int64_t opset) {
  // The first opset of each IR version from 4 on.
  constexpr std::array kFirstOpsets = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
  return 3 + std::ranges::count_if(kFirstOpsets, [&](int first) { return first <= opset; });
}

std::string_view Schema::type_variable(Side side, size_t slot) const {
  const auto* const port = port_of(*this, side, slot);
  return port != nullptr ? std::string_view(port->GetTypeStr()) : std::string_view();
}

bool Schema::allows(Side side, size_t slot, DType dtype) const {
  const auto* const port = port_of(*this, side, slot);
  const std::string element = lower_case(onnx::TensorProto::DataType_Name(static_cast<int>(dtype)));
  const auto is_wanted = [wanted = "tensor(" + element + ")"](onnx::DataType allowed) {
    return *allowed == wanted;
  };
  return port != nullptr && std::ranges::any_of(port->GetTypes(), is_wanted);
}

std::optional<AttributeValue> Schema::attribute_kind(const std::string& name) const {
  const auto& attributes = SchemaAccess::of(*this).attributes();
  const auto found = attributes.find(name);
  if (found == attributes.end()) {
    return std::nullopt;
  }
  return plain_value(found->second.type, AttributeProto());
}

std::optional<AttributeValue> Schema::attribute_default(const std::string& name) const {
  const auto& attributes = SchemaAccess::of(*this).attributes();
  const auto found = attributes.find(name);
  if (found == attributes.end() || !found->second.default_value.has_type()) {
    return std::nullopt;
  }
  return plain_value(found->second.type, found->second.default_value);
}

bool names_a_plugin(const Node& node) {
  return node.attribute("plugin_namespace") != nullptr ||
         node.attribute("plugin_version") != nullptr;
}

std::optional<Constant> constant_of(const Node& node) {
  if (!node.is("Constant") || node.attributes().size() != 1) {
    return std::nullopt;
  }
  return constant_of(node.attributes().front());
}

std::optional<Constant> constant_of(const Attribute& attribute) {
  if (const auto* const constant = attribute.get<Constant>()) {
    return *constant;
  }
  for (const std::optional<Tensor>& tensor :
       {tensor_of<float>(attribute, DType::Float32), tensor_of<int64_t>(attribute, DType::Int64),
        tensor_of<std::string>(attribute, DType::String)}) {
    if (tensor) {
      return Constant{.tensor = *tensor};
    }
  }
  return std::nullopt;
}

std::optional<Tensor> fixed_tensor(const Value& value, const Model& model) {
  if (value.producer() != nullptr) {
    const std::optional<Constant> constant = constant_of(*value.producer());
    return constant ? std::optional(constant->tensor) : std::nullopt;
  }
  const bool only_listed = model.format_version < kFirstVersionWithPlainInitializers &&
                           value.graph().parent() == nullptr;
  if (value.initializer() == nullptr || (value.is_input() && !only_listed)) {
    return std::nullopt;
  }
  return value.initializer()->tensor;
}

void separate_initializers_from_inputs(Model& model) {
  if (model.format_version >= kFirstVersionWithPlainInitializers) {
    return;
  }
  model.format_version = kFirstVersionWithPlainInitializers;
  if (model.opsets.empty()) {
    model.opsets.push_back({.version = 1});
  }
  for (Graph* const graph : graphs_within(*model.graph)) {
    const std::vector<Value*> listed(graph->inputs().begin(), graph->inputs().end());
    graph->clear_inputs();
    for (Value* const value : listed) {
      if (value->initializer() == nullptr) {
        graph->mark_input(*value);
      } else {
        value->type = {};
      }
    }
  }
}

bool is_random_generator(const Node& node) {
  constexpr std::array kTypes = {"RandomNormal",      "RandomNormalLike", "RandomUniform",
                                 "RandomUniformLike", "Multinomial",      "Bernoulli"};
  return std::ranges::any_of(kTypes, [&](const char* type) { return node.is(type); });
}

bool is_quantization(const Operator& op) {
  return op.type.find("QuantizeLinear") != std::string::npos ||
         op.type.find("DequantizeLinear") != std::string::npos;
}

}  // namespace graftwork
