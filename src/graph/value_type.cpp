#include "graftwork/graph/value_type.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace graftwork {

ValueType ValueType::tensor(DType dtype, const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const int64_t size : shape) {
    dimensions.push_back({.size = size});
  }
  return {.dtype = dtype, .shape = std::move(dimensions)};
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
