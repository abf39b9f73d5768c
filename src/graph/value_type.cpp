#include "graftwork/graph/value_type.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace graftwork {

ValueType ValueType::tensor(DType dtype, const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const int64_t size : shape) {
    dimensions.push_back({.size = size});
  }
  return {.dtype = dtype, .shape = std::move(dimensions)};
}

std::optional<Shape> ValueType::fixed_shape() const {
  if (!shape) {
    return std::nullopt;
  }
  Shape sizes;
  for (const Dimension& dimension : *shape) {
    if (!dimension.is_fixed()) {
      return std::nullopt;
    }
    sizes.push_back(dimension.size.value_or(0));
  }
  return sizes;
}

bool ValueType::admits(const Shape& sizes) const {
  return !shape || std::ranges::equal(*shape, sizes, [](const Dimension& dimension, int64_t size) {
    return !dimension.is_fixed() || dimension.size == size;
  });
}

std::string format_type(const ValueType& type) {
  if (!type.other.empty()) {
    return type.other;
  }
  if (!type.shape) {
    return name_of(type.dtype);
  }
  std::vector<std::string> dimensions;
  for (const Dimension& dimension : *type.shape) {
    const std::string symbol = dimension.symbol.empty() ? "?" : dimension.symbol;
    dimensions.push_back(dimension.size ? std::to_string(*dimension.size) : symbol);
  }
  return fmt::format("{} [{}]", name_of(type.dtype), fmt::join(dimensions, ", "));
}

}  // namespace graftwork
