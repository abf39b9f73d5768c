// The part of operators.h that reads shapes and moves elements.

#include <algorithm>

#include "internal/rewrite/operators.h"

namespace graftwork::rewrite {
namespace {

constexpr int64_t kFirstOpsetWithSliceInputs = 10;
constexpr int64_t kFirstOpsetWithSplitInput = 13;
constexpr int64_t kFirstOpsetWithZeroSizes = 14;
constexpr int64_t kFirstOpsetWithSplitCount = 18;

/// The elements of a vector of known length, with -1 for each that is not known.
Shape known_elements(const Expr& sizes) {
  Shape known;
  for (int64_t index = 0; index < sizes.fixed_size(0); ++index) {
    known.push_back(sizes.element(index).value_or(-1));
  }
  return known;
}

/// One of the bounds of all the slices, as a vector. It is a constant if each of them is.
Expr bounds_of(const std::vector<AxisSlice>& slices, Expr AxisSlice::* bound) {
  Exprs parts;
  Integers known;
  for (const AxisSlice& each : slices) {
    if (const std::optional<int64_t> number = parts.emplace_back(each.*bound).element(0)) {
      known.push_back(*number);
    }
  }
  return parts.size() > 1 && known.size() == parts.size() ? parts[0].ints(known) : concat(parts);
}

}  // namespace

Expr shape_of(const Expr& x) { return op("Shape", {x}); }

Expr size_of(const Expr& x, int64_t axis) {
  const std::optional<int64_t> size = x.size(axis);
  return size ? x.ints({*size}) : gather(shape_of(x), x.ints({axis}));
}

Expr sizes_of(const Expr& x, int64_t first_axis, int64_t end_axis) {
  return slice(shape_of(x), 0, first_axis, end_axis);
}

Exprs each_size_of(const Expr& x, int64_t first_axis, int64_t end_axis) {
  Exprs sizes;
  for (int64_t axis = first_axis; axis < end_axis; ++axis) {
    sizes.push_back(size_of(x, axis));
  }
  return sizes;
}

Expr iota(const Expr& count) {
  return op("Range", {count.scalar(0), as_scalar(as_int64(count)), count.scalar(1)});
}

Expr reshape(const Expr& x, const Expr& shape, Zero zero) {
  const Expr sizes = as_vector(as_int64(shape));
  if (zero == Zero::KeepsSize) {
    return op("Reshape", {x, sizes});
  }
  const bool has_zero = sizes.constant() && std::ranges::count(sizes.integers(), 0) != 0;
  const bool can_say_zero = x.builder().opset() >= kFirstOpsetWithZeroSizes;
  if (has_zero && !can_say_zero) {
    return expand(x.like(0), sizes);
  }
  const bool may_have_zero = can_say_zero && (has_zero || !sizes.constant());
  const Expr result =
      op("Reshape", {x, sizes}, may_have_zero ? Attributes{{"allowzero", 1}} : Attributes());
  return sizes.size(0) ? with_shape(result, known_elements(sizes)) : result;
}

Expr reshape(const Expr& x, const Integers& shape, Zero zero) {
  return reshape(x, x.ints(shape), zero);
}

Expr as_vector(const Expr& x) {
  if (x.has_rank() && x.rank() <= 1) {
    return x.rank() == 1 ? x : unsqueeze(x, {0});
  }
  return reshape(x, Integers{-1});
}

Expr as_scalar(const Expr& x) { return x.has_rank() && x.rank() == 0 ? x : reshape(x, Integers()); }

Expr unsqueeze(const Expr& x, const Integers& axes) {
  return axes.empty() ? x : op_on_axes("Unsqueeze", x, axes);
}

Expr squeeze(const Expr& x, const Integers& axes) {
  return axes.empty() ? x : op_on_axes("Squeeze", x, axes);
}

Expr expand(const Expr& x, const Expr& shape) {
  const Expr sizes = as_vector(as_int64(shape));
  const Expr result = op("Expand", {x, sizes});
  if (!x.has_rank() || x.rank() > sizes.size(0).value_or(-1)) {
    return result;
  }
  Shape known = known_elements(sizes);
  if (x.rank() != 0) {
    std::ranges::replace(known, 1, -1);
  }
  return with_shape(result, known);
}

Expr transpose(const Expr& x, const Integers& permutation) {
  if (permutation == axes_between(0, x.has_rank() ? x.rank() : std::ssize(permutation))) {
    return x;
  }
  return with_shape(op("Transpose", {x}, {{"perm", permutation}}), Shape(permutation.size(), -1));
}

Expr move_axis(const Expr& x, int64_t from, int64_t to) {
  Integers permutation = axes_between(0, x.rank());
  permutation.erase(permutation.begin() + x.axis(from));
  permutation.insert(permutation.begin() + x.axis(to), x.axis(from));
  return transpose(x, permutation);
}

Expr swap_last_axes(const Expr& x) { return move_axis(x, -1, -2); }

Expr channels_first(const Expr& x, int64_t rank) {
  Integers permutation = axes_between(0, rank);
  std::rotate(permutation.begin() + 1, permutation.end() - 1, permutation.end());
  return transpose(x, permutation);
}

Expr channels_last(const Expr& x, int64_t rank) {
  Integers permutation = axes_between(0, rank);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return transpose(x, permutation);
}

Expr concat(const Exprs& parts, int64_t axis) {
  return parts.size() == 1 ? parts.front() : op("Concat", parts, {{"axis", axis}});
}

Exprs split(const Expr& x, int64_t axis, size_t count) {
  if (count == 1) {
    return {x};
  }
  const auto parts = static_cast<int64_t>(count);
  if (const std::optional<int64_t> size = x.size(axis)) {
    return split_sizes(x, axis, Integers(count, *size / parts));
  }
  Attributes attributes = {{"axis", axis}};
  if (x.builder().opset() >= kFirstOpsetWithSplitCount) {
    attributes.push_back({"num_outputs", parts});
  }
  return ops("Split", count, {x}, attributes);
}

Exprs split_sizes(const Expr& x, int64_t axis, const Integers& sizes) {
  if (x.builder().opset() < kFirstOpsetWithSplitInput) {
    return ops("Split", sizes.size(), {x},
               {{"axis", x.has_rank() ? x.axis(axis) : axis}, {"split", sizes}});
  }
  return ops("Split", sizes.size(), {x, x.ints(sizes)}, {{"axis", axis}});
}

Expr slice(const Expr& x, const std::vector<AxisSlice>& slices) {
  if (slices.empty()) {
    return x;
  }
  Integers axes;
  std::ranges::transform(slices, std::back_inserter(axes), &AxisSlice::axis);
  const Expr starts = bounds_of(slices, &AxisSlice::start);
  const Expr ends = bounds_of(slices, &AxisSlice::end);
  const Expr steps = bounds_of(slices, &AxisSlice::step);
  Expr result;
  if (x.builder().opset() >= kFirstOpsetWithSliceInputs) {
    result = op("Slice", {x, starts, ends, x.ints(axes), steps});
  } else if (steps.integers() == Integers(axes.size(), 1)) {
    std::ranges::transform(axes, axes.begin(),
                           [&](int64_t axis) { return axis < 0 ? x.axis(axis) : axis; });
    result = op("Slice", {x},
                {{"starts", starts.integers()}, {"ends", ends.integers()}, {"axes", axes}});
  } else {
    throw unsupported("slices with a step, which needs opset 10");
  }
  if (!x.has_rank()) {
    return result;
  }
  Shape shape = partial_shape(x);
  for (const int64_t axis : axes) {
    shape[x.axis(axis)] = -1;
  }
  return with_shape(result, shape);
}

Expr slice(const Expr& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return slice(x, {{axis, x.ints({start}), x.ints({end}), x.ints({step})}});
}

Expr flip(const Expr& x, const Integers& axes) {
  std::vector<AxisSlice> slices;
  for (const int64_t axis : axes) {
    slices.push_back({x.axis(axis), x.ints({-1}), x.ints({INT64_MIN}), x.ints({-1})});
  }
  return with_shape(slice(x, slices), partial_shape(x));
}

Expr gather(const Expr& x, const Expr& indices, int64_t axis) {
  return op("Gather", {x, indices.dtype() == DType::Int32 ? indices : as_int64(indices)},
            {{"axis", axis}});
}

Expr take(const Expr& x, int64_t index, int64_t axis) { return gather(x, x.scalar(index), axis); }

}  // namespace graftwork::rewrite
