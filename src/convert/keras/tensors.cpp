#include "convert/keras/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "convert/keras/settings.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {
namespace {

constexpr int64_t kFirstOpsetWithAxesAsInput = 18;

std::vector<Dimension> dimensions_of(const Variable& x) {
  const ValueType type = x.type();
  if (!type.shape) {
    throw refusal("the rank of a tensor is not known");
  }
  return *type.shape;
}

}  // namespace

Variable op(const std::string& type, const std::vector<Variable>& inputs,
            const std::vector<Attribute>& attributes) {
  return inputs.front().network().op(type, inputs, attributes);
}

Variable real(const Variable& neighbour, double value) {
  return neighbour.network().constant(to_tensor("a number", {value}));
}

Variable to_float(const Variable& x) { return layers::cast(x, DType::Float32); }

Tensor filled(const Shape& shape, double value) {
  return broadcast_tensor(to_tensor("a number", {value}), shape);
}

size_t rank_of(const Variable& x) { return dimensions_of(x).size(); }

void require_rank(const Variable& x, size_t rank) {
  if (rank_of(x) != rank) {
    throw refusal(
        fmt::format("it is given {}, but is supported for {} axes", format_type(x.type()), rank));
  }
}

void require_float(const Variable& x) {
  if (x.dtype() != DType::Float32) {
    throw refusal(fmt::format("it is given {}, but is supported for float32", name_of(x.dtype())));
  }
}

int64_t positive_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw refusal(fmt::format("a tensor of rank {} has no axis {}", rank, axis));
  }
  return axis < 0 ? axis + count : axis;
}

Shape positive_axes(const Shape& axes, size_t rank) {
  Shape result;
  for (const int64_t axis : axes) {
    result.push_back(positive_axis(axis, rank));
  }
  std::ranges::sort(result);
  if (std::ranges::adjacent_find(result) != result.end()) {
    throw refusal("it names an axis twice");
  }
  return result;
}

Shape axes_between(size_t first, size_t end) {
  Shape axes(std::max(first, end) - first);
  std::iota(axes.begin(), axes.end(), static_cast<int64_t>(first));
  return axes;
}

int64_t fixed_size(const Variable& x, int64_t axis) {
  const std::vector<Dimension> dimensions = dimensions_of(x);
  return dimensions[positive_axis(axis, dimensions.size())].size.value_or(-1);
}

std::vector<Extent> extents_of(const Variable& x, size_t first_axis, size_t end_axis) {
  std::vector<Extent> extents;
  for (const int64_t axis : axes_between(first_axis, end_axis)) {
    if (const int64_t size = fixed_size(x, axis); size >= 0) {
      extents.emplace_back(size);
    } else {
      extents.emplace_back(op("Gather", {op("Shape", {x}), x.network().integers({axis})}));
    }
  }
  return extents;
}

Variable shape_vector(Network& network, const std::vector<Extent>& extents) {
  Shape fixed;
  std::vector<Variable> parts;
  for (const Extent& extent : extents) {
    if (const auto* const size = std::get_if<int64_t>(&extent)) {
      fixed.push_back(*size);
      parts.push_back(network.integers({*size}));
    } else {
      parts.push_back(std::get<Variable>(extent));
    }
  }
  return fixed.size() == extents.size() ? network.integers(fixed) : concatenate(parts, 0);
}

Variable reshape_to(const Variable& x, const std::vector<Extent>& extents) {
  Network network = x.network();
  return op("Reshape", {x, shape_vector(network, extents)});
}

Variable move_axis(const Variable& x, int64_t from, int64_t to) {
  const size_t rank = rank_of(x);
  from = positive_axis(from, rank);
  to = positive_axis(to, rank);
  Shape order = axes_between(0, rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return from == to ? x : layers::transpose(x, order);
}

Variable with_channels_first(const Variable& x, bool is_channels_first,
                             const std::function<Variable(const Variable&)>& build) {
  return is_channels_first ? build(x) : move_axis(build(move_axis(x, -1, 1)), 1, -1);
}

Variable unsqueeze(const Variable& x, const Shape& axes) {
  return axes.empty() ? x : op("Unsqueeze", {x, x.network().integers(axes)});
}

Variable squeeze(const Variable& x, const Shape& axes) {
  return axes.empty() ? x : op("Squeeze", {x, x.network().integers(axes)});
}

Variable concatenate(const std::vector<Variable>& parts, int64_t axis) {
  return op("Concat", parts, {{"axis", axis}});
}

Variable slice(const Variable& x, const Shape& starts, const Shape& ends, const Shape& axes,
               const Shape& steps) {
  Network network = x.network();
  return op("Slice", {x, network.integers(starts), network.integers(ends), network.integers(axes),
                      network.integers(steps.empty() ? Shape(axes.size(), 1) : steps)});
}

Variable reverse(const Variable& x, int64_t axis) {
  return slice(x, {-1}, {std::numeric_limits<int64_t>::min()}, {axis}, {-1});
}

Variable reduce(const std::string& type, const Variable& x, const Shape& axes, bool keeps_axes) {
  if (axes.empty()) {
    return x;
  }
  const Attribute keepdims = {"keepdims", int64_t{keeps_axes ? 1 : 0}};
  if (type == "ReduceSum" || x.network().opset() >= kFirstOpsetWithAxesAsInput) {
    return op(type, {x, x.network().integers(axes)}, {keepdims});
  }
  return op(type, {x}, {{"axes", axes}, keepdims});
}

Variable reduce_any(const Variable& x, const Shape& axes, bool keeps_axes) {
  return layers::cast(reduce("ReduceSum", to_float(x), axes, keeps_axes), DType::Bool);
}

Variable unit_norm(const Variable& x, const Shape& axes, double floor) {
  const Variable squares = reduce("ReduceSum", x * x, axes, true);
  return x / op("Sqrt", {op("Max", {squares, real(x, floor)})});
}

Variable keep_where(const Variable& mask, const Variable& x, double fill) {
  return op("Where", {mask, x, real(x, fill)});
}

Variable both(const Variable& left, const Variable& right) {
  if (left.is_given() && right.is_given()) {
    return op("And", {left, right});
  }
  return left.is_given() ? left : right;
}

}  // namespace graftwork::keras
