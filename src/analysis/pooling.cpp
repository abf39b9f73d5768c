#include "internal/analysis/pooling.h"

#include <algorithm>

namespace graftwork {

bool may_drop_a_window(const Node& pool, const ValueType& input) {
  const auto kernel = pool.attribute_or<Shape>("kernel_shape", {});
  const auto strides = pool.attribute_or("strides", Shape(kernel.size(), 1));
  const auto pads = pool.attribute_or("pads", Shape(2 * kernel.size()));
  const auto& shape = input.shape;
  if (pool.attribute_or<int64_t>("ceil_mode", 0) == 0 || strides.size() != kernel.size() ||
      pads.size() != 2 * kernel.size()) {
    return false;
  }
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t stride = std::max<int64_t>(strides[axis], 1);
    const int64_t overhang = pads[kernel.size() + axis] - kernel[axis];
    const bool is_fixed =
        shape && shape->size() == kernel.size() + 2 && (*shape)[axis + 2].is_fixed();
    const int64_t end = is_fixed ? (*shape)[axis + 2].size.value_or(0) + pads[axis] : 0;
    if (is_fixed ? (end + overhang + stride - 1) / stride * stride >= end : overhang + stride > 0) {
      return true;
    }
  }
  return false;
}

std::optional<std::vector<int64_t>> pads_without_ceil_mode(const Node& pool) {
  const auto kernel = pool.attribute_or<Shape>("kernel_shape", {});
  const Shape ones(kernel.size(), 1);
  const Shape strides = pool.attribute_or("strides", ones);
  Shape pads = pool.attribute_or("pads", Shape(2 * kernel.size()));
  if (pool.attribute_or<int64_t>("ceil_mode", 0) == 0 ||
      pool.attribute_or<int64_t>("count_include_pad", 0) != 0 ||
      pool.attribute_or<std::string>("auto_pad", "NOTSET") != "NOTSET" ||
      pool.attribute_or("dilations", ones) != ones || strides.size() != kernel.size() ||
      pads.size() != 2 * kernel.size()) {
    return std::nullopt;
  }
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    int64_t& end = pads[kernel.size() + axis];
    end = std::min(end + strides[axis], kernel[axis]) - 1;
  }
  return pads;
}

}  // namespace graftwork
