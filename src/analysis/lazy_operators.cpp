#include "analysis/lazy_operators.h"

#include <algorithm>
#include <numeric>

#include "internal/base/limits.h"
#include "internal/tensor/assemble.h"
#include "internal/tensor/cast.h"

namespace graftwork::analysis {
namespace {

using Integers = std::vector<int64_t>;

/// A list that early opsets give as an attribute and later ones as an input. Empty if it is left
/// out, and nothing if it is not constant.
std::optional<Integers> list_operand(const Node& node, size_t slot, std::string_view attribute,
                                     const Inference& facts) {
  if (node.input(slot) == nullptr) {
    return node.attribute_or<Integers>(attribute, {});
  }
  const std::optional<Tensor>& tensor = facts.fact(node.input(slot)).constant;
  if (!tensor || (tensor->dtype() != DType::Int64 && tensor->dtype() != DType::Int32)) {
    return std::nullopt;
  }
  return tensor->leading_integers(limits::kRank + 1);
}

void slice_axis(int64_t start, int64_t end, int64_t step, size_t axis, StridedView& view) {
  const int64_t length = view.shape[axis];
  if (length == 0) {
    return;
  }
  step = std::clamp(step, -length, length);
  const int64_t last = step > 0 ? length : length - 1;
  start = std::clamp<int64_t>(start < 0 ? start + length : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + length : end, step > 0 ? 0 : -1, last);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
  view.shape[axis] = (distance + std::abs(step) - 1) / std::abs(step);
  view.first += start * view.strides[axis];
  view.strides[axis] *= step;
}

/// Not below the tensor's rank if it is out of range.
size_t axis_of(const Node& node, const Tensor& tensor) {
  const auto axis = node.attribute_or<int64_t>("axis", 0);
  return axis < 0 ? axis + std::ssize(tensor.shape()) : axis;
}

std::vector<Tensor> split(const Node& node, const Tensor& tensor, const Inference& facts,
                          TensorStore& store) {
  const size_t axis = axis_of(node, tensor);
  std::vector<Tensor> parts;
  StridedView view = StridedView::of(tensor.shape());
  for (const Value* const output : node.outputs()) {
    const std::optional<Shape> shape = facts.fact(output).type.fixed_shape();
    if (!shape || axis >= shape->size()) {
      return {};
    }
    view.shape = *shape;
    parts.push_back(view_tensor(tensor, view, &store));
    view.first += view.shape[axis] * view.strides[axis];
  }
  return parts;
}

std::optional<Tensor> cast(const Node& node, const Tensor& tensor, DType dtype) {
  if (dtype != tensor.dtype() && !can_cast(tensor.dtype(), dtype)) {
    return std::nullopt;
  }
  const bool saturates = bits_of(dtype) <= 8 && node.attribute_or<int64_t>("saturate", 1) != 0;
  return cast_tensor(tensor, dtype, saturates ? Overflow::Saturate : Overflow::ToInfinity);
}

Tensor transpose(const Node& node, const Tensor& tensor, TensorStore& store) {
  Integers reversed(tensor.shape().size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return transpose_tensor(tensor, node.attribute_or("perm", reversed), &store);
}

std::optional<Tensor> concatenate(const Node& node, const Inference& facts) {
  std::vector<Tensor> parts;
  for (const Value* const input : node.inputs()) {
    const std::optional<Tensor>& part = facts.fact(input).constant;
    if (!part) {
      return std::nullopt;
    }
    parts.push_back(*part);
  }
  if (node.attribute("axis") == nullptr) {
    return std::nullopt;  // The first opsets have a default, which is not 0.
  }
  return concatenate_tensors(parts, axis_of(node, parts.front()));
}

/// Each axis of the tensor gets a new one before it, which repeats it.
Tensor tile(const Tensor& tensor, const Shape& shape, TensorStore& store) {
  const StridedView plain = StridedView::of(tensor.shape());
  StridedView view;
  for (size_t axis = 0; axis < plain.shape.size(); ++axis) {
    const int64_t length = plain.shape[axis];
    view.shape.insert(view.shape.end(), {length == 0 ? 0 : shape[axis] / length, length});
    view.strides.insert(view.strides.end(), {0, plain.strides[axis]});
  }
  return reshape_tensor(view_tensor(tensor, view, &store), shape);
}

/// Inference has checked the operands and found the shape.
std::optional<Tensor> apply_to(const Node& node, const Tensor& tensor, const Inference& facts,
                               TensorStore& store, WorkBudget& budget) {
  const ValueType& type = facts.fact(node.output(0)).type;
  const std::optional<Shape> shape = type.fixed_shape();
  if (!shape) {
    return std::nullopt;
  }
  if (only_reshapes(node)) {
    return reshape_tensor(tensor, *shape);
  }
  if (node.is("Cast") || node.is("CastLike")) {
    return cast(node, tensor, type.dtype);
  }
  if (node.is("Transpose")) {
    return transpose(node, tensor, store);
  }
  if (node.is("Expand")) {
    return broadcast_tensor(tensor, *shape, &store);
  }
  if (node.is("Tile") && shape->size() == tensor.shape().size()) {
    return tile(tensor, *shape, store);
  }
  if (node.is("Concat")) {
    return concatenate(node, facts);
  }
  if (const std::optional<Tensor>& indices = facts.fact(node.input(1)).constant;
      node.is("Gather") && indices && budget.spend(static_cast<double>(indices->byte_size()))) {
    return take_tensor(tensor, *indices, axis_of(node, tensor), &store);
  }
  if (node.is("ConstantOfShape")) {
    const Constant zero = {.tensor = Tensor::from_numbers(DType::Float32, {}, std::vector{0.0})};
    return broadcast_tensor(reshape_tensor(node.attribute_or("value", zero).tensor, {}), *shape);
  }
  const auto view = node.is("Slice") ? slice_view(node, tensor.shape(), facts) : std::nullopt;
  return view ? std::optional(view_tensor(tensor, *view, &store)) : std::nullopt;
}

}  // namespace

bool only_reshapes(const Node& node) {
  return node.is("Identity") || node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") ||
         node.is("Unsqueeze");
}

std::optional<StridedView> slice_view(const Node& node, const Shape& shape,
                                      const Inference& facts) {
  const auto starts = list_operand(node, 1, "starts", facts);
  const auto ends = list_operand(node, 2, "ends", facts);
  const auto axes = list_operand(node, 3, "axes", facts);
  const auto steps = list_operand(node, 4, "steps", facts);
  if (!starts || !ends || !axes || !steps) {
    return std::nullopt;
  }
  const auto fits = [&](const Integers& list) { return list.size() == starts->size(); };
  if (!fits(*ends) || !(axes->empty() || fits(*axes)) || !(steps->empty() || fits(*steps))) {
    return std::nullopt;
  }
  StridedView view = StridedView::of(shape);
  for (size_t index = 0; index < starts->size(); ++index) {
    int64_t axis = axes->empty() ? static_cast<int64_t>(index) : (*axes)[index];
    axis += axis < 0 ? std::ssize(shape) : 0;
    const int64_t step = steps->empty() ? 1 : (*steps)[index];
    // Runtimes read the largest integer, as the end of a backward slice, against the standard.
    if (axis < 0 || axis >= std::ssize(shape) || step == 0 ||
        (step < 0 && (*ends)[index] >= INT32_MAX)) {
      return std::nullopt;
    }
    slice_axis((*starts)[index], (*ends)[index], step, axis, view);
  }
  return view;
}

std::vector<Tensor> apply_lazily(const Node& node, const Inference& facts, TensorStore& store,
                                 WorkBudget& budget) {
  const std::optional<Tensor>& tensor = facts.fact(node.input(0)).constant;
  if (!tensor) {
    return {};
  }
  try {
    if (node.is("Split")) {
      return split(node, *tensor, facts, store);
    }
    const std::optional<Tensor> result = apply_to(node, *tensor, facts, store, budget);
    return result ? std::vector{*result} : std::vector<Tensor>();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Io) {
      throw;
    }
    return {};  // The runtime takes strings, and has the words for a fault.
  }
}

}  // namespace graftwork::analysis
