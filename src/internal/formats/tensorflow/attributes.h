#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/graph/node.h"

// TensorFlow's types and attributes in the IR. Numbers, text and tensors are as in ONNX. Each other
// kind shows as a number (a bool), a list (a shape) or text (a type, a function, a list of shapes),
// and must be made and read through these functions.
namespace graftwork::tf {

/// TensorFlow's DataType. A reference to a tensor has its type's number plus 100.
enum class Type : int32_t {
  Invalid = 0,
  Int32 = 3,
  String = 7,
  Int64 = 9,
  Bool = 10,
  Resource = 20,
  Variant = 21,
};

bool is_reference(Type type);
Type base_of(Type type);
Type reference_to(Type type);

/// "float32", "qint8", "resource", "float32_ref".
std::string name_of(Type type);

/// A quantized type gives its integers' type, and one that the IR lacks an unknown one.
DType to_dtype(Type type);

/// Throws if TensorFlow has no such type.
Type from_dtype(DType dtype);

/// Nothing when even the rank is unknown; -1 for a size that is.
using PartialShape = std::optional<Shape>;

ValueType to_value_type(Type type, const PartialShape& shape);
PartialShape to_partial_shape(const ValueType& type);

Attribute bool_attribute(std::string name, bool value);
Attribute type_attribute(std::string name, Type type);
Attribute types_attribute(std::string name, const std::vector<Type>& types);
Attribute shape_attribute(std::string name, const PartialShape& shape);
Attribute shapes_attribute(std::string name, const std::vector<PartialShape>& shapes);

// Each of these takes one value or a list, and gives nothing for any other attribute.
std::vector<Type> types_in(const Attribute& attribute);
std::vector<PartialShape> shapes_in(const Node& node, std::string_view attribute);
std::vector<std::string> functions_in(const Attribute& attribute);

/// The attribute with its functions, in order, called by other names.
Attribute with_functions(const Attribute& attribute, const std::vector<std::string>& names);

/// An attribute that holds only the function at `index` of another.
Attribute function_attribute(std::string name, const Attribute& functions, size_t index);

/// The attributes that the attribute's function at `index` is given.
std::vector<Attribute> function_attributes(const Attribute& attribute, size_t index);

}  // namespace graftwork::tf
