#include "internal/rewrite/matching/constants.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "graftwork/tensor/measure.h"
#include "internal/formats/onnx/schema.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork::matching {
namespace {

constexpr int kLongestIdentityChain = 16;
constexpr size_t kLongestCapturedList = 65536;
constexpr size_t kShownElements = 6;

template <typename T>
AttributeValue one_or_all(std::vector<T> values, bool is_list) {
  return is_list ? AttributeValue(std::move(values)) : AttributeValue(values.front());
}

}  // namespace

std::optional<Tensor> constant_behind(const Value* value, const Model& model) {
  for (int step = 0; step < kLongestIdentityChain && value != nullptr; ++step) {
    if (value->producer() == nullptr || !value->producer()->is("Identity")) {
      return fixed_tensor(*value, model);
    }
    value = value->producer()->input(0);
  }
  return std::nullopt;
}

bool fits_literal(const Tensor& literal, const Tensor& actual, double tolerance) {
  const bool are_single = literal.element_count() == 1 && actual.element_count() == 1;
  const bool are_numbers = is_real(literal.dtype()) && is_real(actual.dtype());
  if (!actual.is_readable() || !(are_single || literal.shape() == actual.shape()) ||
      !(are_numbers || literal.dtype() == actual.dtype())) {
    return false;
  }
  const Tensor wanted = reshape_tensor(literal, actual.shape());
  const bool rounds =
      kind_of(actual.dtype()) == DTypeKind::Float && can_cast(wanted.dtype(), actual.dtype());
  return compare_tensors(wanted, actual, {.relative = rounds ? tolerance : 0}).differing == 0 ||
         (rounds && compare_tensors(cast_tensor(wanted, actual.dtype()), actual).differing == 0);
}

bool fits_attribute(const AttributeValue& literal, const AttributeValue& actual, double tolerance) {
  const std::optional<Tensor> wanted = tensor_of(literal);
  const std::optional<Tensor> got = tensor_of(actual);
  return wanted && got && fits_literal(*wanted, *got, tolerance);
}

std::optional<AttributeValue> capture_constant(const std::string& attribute, const Tensor& tensor) {
  if (attribute == "value") {
    return Constant{.tensor = tensor};
  }
  const bool is_list = attribute.ends_with('s');
  const bool fits =
      is_list ? tensor.shape().size() <= 1 && tensor.element_count() <= kLongestCapturedList
              : tensor.element_count() == 1;
  if (!fits || !tensor.is_readable()) {
    return std::nullopt;
  }
  if (attribute.starts_with("value_float") && is_real(tensor.dtype())) {
    std::vector<float> numbers;
    for (const double number : tensor.leading_numbers(SIZE_MAX)) {
      numbers.push_back(static_cast<float>(number));
      const double allowed = is_integer(tensor.dtype()) ? 0 : 1e-6 * std::abs(number);
      if (std::abs(numbers.back() - number) > allowed) {
        return std::nullopt;
      }
    }
    return one_or_all(std::move(numbers), is_list);
  }
  if (attribute.starts_with("value_int") &&
      (is_integer(tensor.dtype()) || tensor.dtype() == DType::Bool)) {
    return one_or_all(cast_tensor(tensor, DType::Int64).leading_integers(SIZE_MAX), is_list);
  }
  if (attribute.starts_with("value_string") && tensor.dtype() == DType::String) {
    return one_or_all(tensor.leading_strings(SIZE_MAX), is_list);
  }
  return std::nullopt;
}

std::optional<Tensor> tensor_of(const AttributeValue& value) {
  const std::optional<Constant> constant = constant_of(Attribute{.value = value});
  return constant ? std::optional(constant->tensor) : std::nullopt;
}

std::string format_value(const AttributeValue& value) {
  const std::optional<Tensor> tensor = tensor_of(value);
  if (!tensor) {
    return "of another kind";
  }
  const bool is_text = tensor->dtype() == DType::String;
  if (!tensor->is_readable() || tensor->element_count() > kShownElements ||
      !(is_text || is_real(tensor->dtype()))) {
    return format_type(ValueType::tensor(tensor->dtype(), tensor->shape())) +
           (tensor->is_absent() ? ", stripped" : "");
  }
  const std::string elements =
      is_text ? fmt::format("'{}'", fmt::join(tensor->leading_strings(kShownElements), "', '"))
              : fmt::format("{:.7g}", fmt::join(tensor->leading_numbers(kShownElements), ", "));
  return tensor->shape().empty() ? elements : "[" + elements + "]";
}

}  // namespace graftwork::matching
