#include "values.h"

#include "callback.h"

namespace graftwork::python {
namespace {

template <typename Argument>
nb::object call_array_helper(const char* name, Argument&& argument) {
  return call_back(helper("graftwork._arrays", name), std::forward<Argument>(argument));
}

template <typename T>
std::optional<AttributeValue> as(nb::handle value) {
  T result;
  return nb::try_cast(value, result) ? std::optional<AttributeValue>(result) : std::nullopt;
}

/// A NumPy array is a tensor, though it could pass for a number or a list.
AttributeValue to_attribute_value(nb::handle given) {
  const nb::object value = call_array_helper("plain", given);
  if (nb::isinstance<Body>(value)) {
    return nb::cast<Body>(value).graph;
  }
  if (nb::isinstance<nb::bytes>(value)) {
    return to_string(nb::cast<nb::bytes>(value));
  }
  if (nb::isinstance<Tensor>(value) || nb::hasattr(value, "shape")) {
    return Constant{.tensor = to_tensor(value)};
  }
  for (const auto read : {as<std::string>, as<int64_t>, as<float>, as<std::vector<int64_t>>,
                          as<std::vector<float>>, as<std::vector<std::string>>}) {
    if (std::optional<AttributeValue> result = read(value)) {
      return std::move(*result);
    }
  }
  return {};
}

struct AttributeReader {
  const ModelPtr* model;

  nb::object operator()(std::monostate /*none*/) const { return nb::none(); }
  nb::object operator()(const SparseConstantPtr& /*sparse*/) const { return nb::none(); }
  nb::object operator()(float number) const { return nb::cast(number); }
  nb::object operator()(int64_t number) const { return nb::cast(number); }
  nb::object operator()(const Constant& constant) const {
    return nb::cast(Tensor(constant.tensor));
  }
  nb::object operator()(Graph* graph) const {
    return *model ? nb::cast(handle_to(graph, *model)) : nb::none();
  }
  nb::object operator()(const std::string& text) const {
    return call_array_helper("text_or_bytes", to_python_bytes(text));
  }

  template <typename T>
  nb::object operator()(const std::vector<T>& items) const {
    nb::list list;
    for (const T& item : items) {
      list.append((*this)(item));
    }
    return list;
  }
};

}  // namespace

DType to_dtype(nb::handle dtype) {
  return dtype.is_none()
             ? DType::Undefined
             : parse_dtype(nb::cast<std::string>(call_array_helper("dtype_name", dtype)));
}

ValueType to_type(nb::handle dtype, const std::optional<Sizes>& shape) {
  ValueType type = {.dtype = to_dtype(dtype)};
  if (!shape) {
    return type;
  }
  std::vector<Dimension>& dimensions = type.shape.emplace();
  for (const auto& size : *shape) {
    Dimension& dimension = dimensions.emplace_back();
    if (size && std::holds_alternative<std::string>(*size)) {
      dimension.symbol = std::get<std::string>(*size);
    } else if (size && std::get<int64_t>(*size) != -1) {
      dimension.size = std::get<int64_t>(*size);
    }
    if (dimension.size.value_or(0) < 0) {
      throw misuse("a size cannot be negative");
    }
  }
  return type;
}

std::optional<std::string> dtype_name(const ValueType& type) {
  if (!type.other.empty()) {
    return type.other;
  }
  return type.dtype == DType::Undefined ? std::nullopt : std::optional(name_of(type.dtype));
}

std::optional<Sizes> sizes_of(const ValueType& type) {
  if (!type.shape) {
    return std::nullopt;
  }
  Sizes sizes;
  for (const Dimension& dimension : *type.shape) {
    auto& size = sizes.emplace_back();
    if (dimension.is_fixed()) {
      size = dimension.size.value_or(0);
    } else if (!dimension.symbol.empty()) {
      size = dimension.symbol;
    }
  }
  return sizes;
}

Tensor to_tensor(nb::handle array) {
  return nb::cast<Tensor>(call_array_helper("copy_as_tensor", array));
}

Attribute to_attribute(const std::string& name, nb::handle value) {
  Attribute attribute = {name, to_attribute_value(value)};
  if (attribute.get<std::monostate>() != nullptr) {
    throw Error(ErrorCode::InvalidArgument, "must be a number, a text, a list of those or an array",
                {}, describe("attribute", name));
  }
  return attribute;
}

std::vector<Attribute> to_attributes(const PythonAttributes& attributes) {
  std::vector<Attribute> result;
  for (const auto& [name, value] : attributes) {
    result.push_back(to_attribute(name, value));
  }
  return result;
}

nb::object from_attribute(const AttributeValue& value, const ModelPtr& model) {
  return std::visit(AttributeReader{&model}, value);
}

PythonAttributes from_attributes(std::span<const Attribute> attributes, const ModelPtr& model) {
  PythonAttributes result;
  for (const Attribute& attribute : attributes) {
    result.emplace(attribute.name, from_attribute(attribute.value, model));
  }
  return result;
}

}  // namespace graftwork::python
