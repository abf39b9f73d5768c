#include "internal/rewrite/indexing.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace graftwork::rewrite {
namespace {

constexpr uint64_t kMostCheckedIndices = 1 << 16;

Error bad_subscript(const std::string& cause) { return {ErrorCode::InvalidInput, cause}; }

template <typename Kind>
bool is_a(const Subscript& subscript) {
  return std::holds_alternative<Kind>(subscript);
}

/// As an int64 vector; a constant if its value is known.
Expr as_bound(const Expr& given) {
  if (!given.is_given()) {
    return {};
  }
  if (!is_integer(given.dtype()) || given.rank() > 1 ||
      (given.rank() == 1 && given.size(0).value_or(1) != 1)) {
    throw bad_subscript("a bound of a slice must be one integer");
  }
  const std::optional<int64_t> known = given.element(0);
  return known ? given.ints({*known}) : as_vector(as_int64(given));
}

/// Going backwards from before the first element, ONNX takes that one and Python nothing. And ONNX
/// Runtime reads the largest integers as the very start.
Expr backward_end(const Expr& x, const AxisSlice& slice) {
  const auto& [axis, start, given_end, step] = slice;
  Expr end = given_end;
  if (end.element(0).value_or(INT32_MAX) >= INT32_MAX) {
    const Expr length = size_of(x, axis);
    end = where(end < length, end, length);
  }
  if (start.element(0).value_or(INT64_MIN) < -x.size(axis).value_or(1)) {
    const Expr starts_outside = start < 0 - size_of(x, axis);
    end = where(step.element(0) ? starts_outside : starts_outside & (step < 0), 0, end);
  }
  return end;
}

/// Nothing if it takes the whole axis.
std::optional<AxisSlice> to_axis_slice(const Expr& x, int64_t axis, const Slice& given) {
  const Expr step = given.step.is_given() ? as_bound(given.step) : x.ints({1});
  const std::optional<int64_t> known_step = step.element(0);
  const bool is_whole = !given.start.is_given() && !given.stop.is_given();
  if (known_step == 0) {
    throw bad_subscript("the step of a slice cannot be 0");
  }
  if (is_whole && known_step == 1) {
    return std::nullopt;
  }
  const auto bound_or = [&](const Expr& bound, int64_t forwards, int64_t backwards) {
    if (bound.is_given()) {
      return as_bound(bound);
    }
    if (known_step) {
      return x.ints({*known_step > 0 ? forwards : backwards});
    }
    return where(step > 0, x.ints({forwards}), x.ints({backwards}));
  };
  AxisSlice slice = {axis, bound_or(given.start, 0, -1), bound_or(given.stop, INT64_MAX, INT64_MIN),
                     step};
  if (!is_whole && known_step.value_or(-1) < 0) {
    slice.end = backward_end(x, slice);
  }
  return slice;
}

void check_indices(const Expr& x, int64_t axis, const Expr& indices) {
  if (!is_integer(indices.dtype())) {
    throw bad_subscript("an index must hold integers, not " + name_of(indices.dtype()));
  }
  const std::optional<Tensor> known = indices.constant();
  const std::optional<int64_t> size = x.size(axis);
  if (!known || !size || known->element_count() > kMostCheckedIndices) {
    return;
  }
  for (const int64_t index : indices.integers()) {
    if (index < -*size || index >= *size) {
      throw bad_subscript(
          fmt::format("index {} is out of range for axis {}, of size {}", index, axis, *size));
    }
  }
}

/// How many axes the ellipsis stands for.
int64_t count_elided_axes(const Expr& x, const std::vector<Subscript>& subscripts) {
  const int64_t ellipses = std::ranges::count_if(subscripts, is_a<Ellipsis>);
  const int64_t named =
      std::ssize(subscripts) - ellipses - std::ranges::count_if(subscripts, is_a<NewAxis>);
  if (ellipses > 1) {
    throw bad_subscript("an index can have one ellipsis at most");
  }
  if (named > x.rank()) {
    throw bad_subscript(fmt::format("indexes {} axes of a tensor of rank {}", named, x.rank()));
  }
  return x.rank() - named;
}

/// NumPy puts the axes of an index tensor first if anything stands between it and an integer.
bool are_indices_adjacent(const std::vector<Subscript>& subscripts) {
  const auto first = std::ranges::find_if(subscripts, is_a<Expr>);
  const auto gap = std::find_if_not(first, subscripts.end(), is_a<Expr>);
  return std::none_of(gap, subscripts.end(), is_a<Expr>);
}

}  // namespace

Expr subscript(const Expr& x, const std::vector<Subscript>& subscripts) {
  const int64_t elided = count_elided_axes(x, subscripts);
  std::vector<AxisSlice> slices;
  std::vector<std::pair<int64_t, Expr>> picks;
  Integers new_axes;  // These two are axes of the result.
  Integers tensor_axes;
  int64_t axis = 0;
  int64_t result_axis = 0;
  for (const Subscript& each : subscripts) {
    if (const auto* const indices = std::get_if<Expr>(&each)) {
      check_indices(x, axis, *indices);
      if (indices->rank() != 0 && !tensor_axes.empty()) {
        throw unsupported("only one index can be a tensor that is not a scalar; use GatherND");
      }
      for (int64_t count = 0; count < indices->rank(); ++count) {
        tensor_axes.push_back(result_axis++);
      }
      picks.emplace_back(axis++, *indices);
    } else if (const auto* const range = std::get_if<Slice>(&each)) {
      if (const std::optional<AxisSlice> slice = to_axis_slice(x, axis++, *range)) {
        slices.push_back(*slice);
      }
      ++result_axis;
    } else if (is_a<NewAxis>(each)) {
      new_axes.push_back(result_axis++);
    } else {
      axis += elided;
      result_axis += elided;
    }
  }
  Expr result = slice(x, slices);
  for (const auto& [picked_axis, indices] : std::views::reverse(picks)) {
    result = gather(result, indices, picked_axis);
  }
  result = unsqueeze(result, new_axes);
  if (tensor_axes.empty() || are_indices_adjacent(subscripts)) {
    return result;
  }
  Integers order = axes_between(0, result.rank());
  std::rotate(order.begin(), order.begin() + tensor_axes.front(),
              order.begin() + tensor_axes.back() + 1);
  return transpose(result, order);
}

}  // namespace graftwork::rewrite
