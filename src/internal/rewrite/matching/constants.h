#pragma once

#include <optional>
#include <string>

#include "graftwork/graph/model.h"

// How a pattern's numbers are compared with a model's.
namespace graftwork::matching {

/// The tensor of an initializer or a Constant node, also behind Identity nodes.
std::optional<Tensor> constant_behind(const Value* value, const Model& model);

/// One element fits one element of any shape. Numbers need not have one type.
bool fits_literal(const Tensor& literal, const Tensor& actual, double tolerance);

bool fits_attribute(const AttributeValue& literal, const AttributeValue& actual, double tolerance);

/// The tensor as a Constant node's attribute of that name, such as "value_float", would hold it.
std::optional<AttributeValue> capture_constant(const std::string& attribute, const Tensor& tensor);

/// The reverse of `capture_constant`.
std::optional<Tensor> tensor_of(const AttributeValue& value);

/// For messages.
std::string format_value(const AttributeValue& value);

}  // namespace graftwork::matching
