#include <algorithm>
#include <map>

#include "freeze/evaluate.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/formats/tensorflow/strided_slice.h"
#include "internal/tensor/assemble.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork::freezing {
namespace {

using Integers = std::vector<int64_t>;

void require(bool condition) {
  if (!condition) {
    throw Error(ErrorCode::InvalidArgument, "the operands do not fit");
  }
}

int64_t integer_of(const Tensor& tensor) {
  require(tensor.element_count() == 1);
  return integers_of(tensor).front();
}

Tensor as_result_of(const Node& node, const Integers& numbers, const Shape& shape) {
  const DType dtype = tf::to_dtype(tf::type_of(*node.output(0)));
  require(dtype == DType::Int64 ||
          std::ranges::all_of(numbers, [](int64_t number) { return number <= INT32_MAX; }));
  return cast_tensor(reshape_tensor(Tensor::from_integers(numbers), shape), dtype);
}

Tensor with_new_axis(const Tensor& tensor, int64_t axis) {
  Shape shape = tensor.shape();
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(to_axis(axis, shape.size() + 1)), 1);
  return reshape_tensor(tensor, shape);
}

Tensor reshape(const Node& /*node*/, const Operands& operands) {
  Shape shape = integers_of(operands[1]);
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    require(count_elements(shape) != 0);
    *free = static_cast<int64_t>(operands[0].element_count() / count_elements(shape));
  }
  return reshape_tensor(operands[0], shape);
}

Tensor squeeze(const Node& node, const Operands& operands) {
  Shape shape = operands[0].shape();
  const auto axes = node.attribute_or<Integers>("squeeze_dims", {});
  for (const int64_t axis : axes) {
    require(operands[0].shape()[to_axis(axis, shape.size())] == 1);
    shape[to_axis(axis, shape.size())] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  return reshape_tensor(operands[0], shape);
}

Tensor pack(const Node& node, const Operands& operands) {
  const auto axis = node.attribute_or<int64_t>("axis", 0);
  Operands rows;
  for (const Tensor& operand : operands) {
    require(operand.shape() == operands[0].shape());
    rows.push_back(with_new_axis(operand, axis));
  }
  return concatenate_tensors(rows, to_axis(axis, rows[0].shape().size()));
}

Tensor concatenate(const Node& /*node*/, const Operands& operands) {
  require(operands.size() > 1);
  return concatenate_tensors({operands.begin(), operands.end() - 1},
                             to_axis(integer_of(operands.back()), operands[0].shape().size()));
}

Tensor slice(const Node& /*node*/, const Operands& operands) {
  const Shape& shape = operands[0].shape();
  const Integers starts = integers_of(operands[1]);
  StridedView view = StridedView::of(shape);
  view.shape = integers_of(operands[2]);
  require(starts.size() == shape.size() && view.shape.size() == shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require(starts[axis] >= 0 && starts[axis] <= shape[axis]);
    const int64_t rest = shape[axis] - starts[axis];
    view.shape[axis] = view.shape[axis] == -1 ? rest : view.shape[axis];
    require(view.shape[axis] <= rest);
    view.first += starts[axis] * view.strides[axis];
  }
  return view_tensor(operands[0], view);
}

struct SliceRange {
  int64_t start = 0;
  int64_t count = 0;
};

/// As Python slices a list of that length.
SliceRange clamp_range(const tf::SliceStep& step, int64_t begin, int64_t end, int64_t stride,
                       int64_t length) {
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto clamp = [&](int64_t index) {
    return std::clamp(index < 0 ? index + length : index, lowest, length + lowest);
  };
  begin = step.from_start ? clamp(stride > 0 ? 0 : length) : clamp(begin);
  end = step.to_end ? clamp(stride > 0 ? length : -length - 1) : clamp(end);
  const int64_t distance = std::max<int64_t>(stride > 0 ? end - begin : begin - end, 0);
  return {distance == 0 ? 0 : begin, (distance + std::abs(stride) - 1) / std::abs(stride)};
}

Tensor strided_slice(const Node& node, const Operands& operands) {
  const StridedView whole = StridedView::of(operands[0].shape());
  const Integers begins = integers_of(operands[1]);
  const Integers ends = integers_of(operands[2]);
  const Integers strides = integers_of(operands[3]);
  require(ends.size() == begins.size() && strides.size() == begins.size());
  StridedView view;
  size_t axis = 0;
  for (const tf::SliceStep& step : tf::slice_steps(node, whole.shape.size(), begins.size())) {
    if (step.kind == tf::SliceStep::Kind::NewAxis) {
      view.shape.push_back(1);
      view.strides.push_back(0);
      continue;
    }
    const auto entry = [&](const Integers& list, int64_t usual) {
      return step.entry ? list[*step.entry] : usual;
    };
    const int64_t length = whole.shape[axis];
    const int64_t unit = whole.strides[axis++];
    const int64_t stride = std::clamp(entry(strides, 1), -length - 1, length + 1);
    require(stride != 0);
    if (step.kind == tf::SliceStep::Kind::Index) {
      require(stride > 0 && !step.from_start);
      view.first += static_cast<int64_t>(to_axis(entry(begins, 0), length)) * unit;
      continue;
    }
    const auto [start, count] = clamp_range(step, entry(begins, 0), entry(ends, 0), stride, length);
    view.first += start * unit;
    view.shape.push_back(count);
    view.strides.push_back(stride * unit);
  }
  return view_tensor(operands[0], view);
}

Tensor tile(const Node& /*node*/, const Operands& operands) {
  const StridedView whole = StridedView::of(operands[0].shape());
  const Integers repeats = integers_of(operands[1]);
  require(repeats.size() == whole.shape.size());
  StridedView view;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    view.shape.insert(view.shape.end(), {repeats[axis], whole.shape[axis]});
    view.strides.insert(view.strides.end(), {0, whole.strides[axis]});
  }
  const Tensor repeated = view_tensor(operands[0], view);
  Shape shape = whole.shape;
  std::ranges::transform(shape, repeats, shape.begin(), std::multiplies<>());
  return reshape_tensor(repeated, shape);
}

Tensor gather(const Node& node, const Operands& operands) {
  const StridedView whole = StridedView::of(operands[0].shape());
  const size_t axis = to_axis(integer_of(operands[2]), whole.shape.size());
  require(node.attribute_or<int64_t>("batch_dims", 0) == 0 && operands[1].element_count() != 0);
  Operands rows;
  for (const int64_t index : integers_of(operands[1])) {
    require(index >= 0 && index < whole.shape[axis]);
    StridedView row = whole;
    row.shape[axis] = 1;
    row.first = index * whole.strides[axis];
    rows.push_back(view_tensor(operands[0], row));
  }
  Shape shape = whole.shape;
  const auto place = shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  shape.insert(place, operands[1].shape().begin(), operands[1].shape().end());
  return reshape_tensor(concatenate_tensors(rows, axis), shape);
}

Tensor cast(const Node& node, const Operands& operands) {
  const DType dtype = tf::to_dtype(tf::type_of(*node.output(0)));
  const auto is_float = [](DType each) { return kind_of(each) == DTypeKind::Float; };
  // A float that an integer cannot hold gives what the processor happens to.
  require(can_cast(operands[0].dtype(), dtype) && node.attribute_or<int64_t>("Truncate", 0) == 0 &&
          (!is_float(dtype) || bits_of(dtype) > 8));
  if (is_float(operands[0].dtype()) && is_integer(dtype)) {
    require(operands[0].element_count() <= 1024);
    for (const double number : operands[0].leading_numbers(1024)) {
      require(number > (kind_of(dtype) == DTypeKind::Signed ? -largest_value(dtype) : -1) &&
              number < largest_value(dtype));
    }
  }
  return cast_tensor(operands[0], dtype);
}

Tensor filled_like(const Tensor& tensor, double number) {
  require(can_cast(DType::Float64, tensor.dtype()));
  return broadcast_tensor(Tensor::from_numbers(tensor.dtype(), {}, std::vector{number}),
                          tensor.shape());
}

using Rearranger = Tensor (*)(const Node&, const Operands&);

const std::map<std::string_view, Rearranger>& rules() {
  static const std::map<std::string_view, Rearranger> table = {
      {"Reshape", reshape},
      {"Squeeze", squeeze},
      {"Pack", pack},
      {"ConcatV2", concatenate},
      {"Slice", slice},
      {"StridedSlice", strided_slice},
      {"Tile", tile},
      {"GatherV2", gather},
      {"Cast", cast},
      {"ExpandDims",
       [](const Node&, const Operands& in) { return with_new_axis(in[0], integer_of(in[1])); }},
      {"Transpose",
       [](const Node&, const Operands& in) { return transpose_tensor(in[0], integers_of(in[1])); }},
      {"BroadcastTo",
       [](const Node&, const Operands& in) { return broadcast_tensor(in[0], integers_of(in[1])); }},
      {"Fill",
       [](const Node&, const Operands& in) {
         return broadcast_tensor(reshape_tensor(in[1], {}), integers_of(in[0]));
       }},
      {"ZerosLike", [](const Node&, const Operands& in) { return filled_like(in[0], 0); }},
      {"OnesLike", [](const Node&, const Operands& in) { return filled_like(in[0], 1); }},
      {"Shape",
       [](const Node& node, const Operands& in) {
         return as_result_of(node, in[0].shape(), {std::ssize(in[0].shape())});
       }},
      {"Rank",
       [](const Node& node, const Operands& in) {
         return as_result_of(node, {std::ssize(in[0].shape())}, {});
       }},
      {"Size",
       [](const Node& node, const Operands& in) {
         return as_result_of(node, {static_cast<int64_t>(in[0].element_count())}, {});
       }},
  };
  return table;
}

}  // namespace

std::optional<Tensor> rearrange(const Node& node, const Operands& operands) {
  const auto rule = rules().find(node.op.type);
  return rule == rules().end() ? std::nullopt : std::optional(rule->second(node, operands));
}

}  // namespace graftwork::freezing
