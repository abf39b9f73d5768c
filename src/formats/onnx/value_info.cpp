#include "formats/onnx/value_info.h"

#include <fmt/format.h>

namespace graftwork::onnx_io {
namespace {

std::string element_name(int32_t elem_type) { return name_of(static_cast<DType>(elem_type)); }

std::string type_in_words(const onnx::TypeProto& type) {
  switch (type.value_case()) {
    case onnx::TypeProto::kTensorType:
      return element_name(type.tensor_type().elem_type());
    case onnx::TypeProto::kSequenceType:
      return fmt::format("sequence({})", type_in_words(type.sequence_type().elem_type()));
    case onnx::TypeProto::kOptionalType:
      return fmt::format("optional({})", type_in_words(type.optional_type().elem_type()));
    case onnx::TypeProto::kMapType:
      return fmt::format("map({}, {})", element_name(type.map_type().key_type()),
                         type_in_words(type.map_type().value_type()));
    case onnx::TypeProto::kSparseTensorType:
      return fmt::format("sparse({})", element_name(type.sparse_tensor_type().elem_type()));
    case onnx::TypeProto::VALUE_NOT_SET:
      return "";
    default:
      return "opaque";
  }
}

std::vector<Dimension> take_dimensions(onnx::TensorShapeProto& shape) {
  std::vector<Dimension> dimensions;
  for (onnx::TensorShapeProto::Dimension& proto : *shape.mutable_dim()) {
    Dimension& dimension = dimensions.emplace_back();
    if (proto.has_dim_value()) {
      dimension.size = proto.dim_value();
      proto.clear_dim_value();
    }
    dimension.symbol = GRAFTWORK_TAKE_STRING(proto, dim_param);
    dimension.unmodelled = proto.SerializeAsString();
  }
  shape.clear_dim();
  return dimensions;
}

}  // namespace

ValueType take_value_type(onnx::ValueInfoProto& declaration) {
  ValueType type;
  if (declaration.type().has_tensor_type()) {
    onnx::TypeProto::Tensor& tensor = *declaration.mutable_type()->mutable_tensor_type();
    type.dtype = static_cast<DType>(tensor.elem_type());
    if (type.dtype != DType::Undefined) {
      tensor.clear_elem_type();
    }
    if (tensor.has_shape()) {
      type.shape = take_dimensions(*tensor.mutable_shape());
    }
  } else {
    type.other = type_in_words(declaration.type());
  }
  declaration.clear_name();
  type.unmodelled = declaration.SerializeAsString();
  return type;
}

void put_value_info(const std::string& name, const ValueType& type,
                    onnx::ValueInfoProto& declaration) {
  parse_into(declaration, type.unmodelled);
  declaration.set_name(name);
  if (type.dtype == DType::Undefined && !type.shape && !declaration.type().has_tensor_type()) {
    return;
  }
  onnx::TypeProto::Tensor& tensor = *declaration.mutable_type()->mutable_tensor_type();
  if (type.dtype != DType::Undefined) {
    tensor.set_elem_type(static_cast<int32_t>(type.dtype));
  }
  if (!type.shape) {
    tensor.clear_shape();
    return;
  }
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const Dimension& dimension : *type.shape) {
    onnx::TensorShapeProto::Dimension& proto = *shape.add_dim();
    parse_into(proto, dimension.unmodelled);
    GRAFTWORK_PUT_STRING(proto, dim_param, dimension.symbol);
    if (dimension.size) {
      proto.set_dim_value(*dimension.size);
    }
  }
}

}  // namespace graftwork::onnx_io
