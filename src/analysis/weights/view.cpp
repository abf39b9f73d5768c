#include "analysis/weights/view.h"

#include <algorithm>
#include <utility>

namespace graftwork::analysis {
namespace {

std::optional<size_t> normalize_axis(int64_t axis, size_t rank) {
  const auto signed_rank = static_cast<int64_t>(rank);
  if (axis < -signed_rank || axis >= signed_rank) {
    return std::nullopt;
  }
  return static_cast<size_t>(axis < 0 ? axis + signed_rank : axis);
}

/// For each of `rank` axes, whether it is listed; nothing if one is out of range or repeated.
std::optional<std::vector<bool>> mark_axes(std::span<const int64_t> axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t listed : axes) {
    const std::optional<size_t> axis = normalize_axis(listed, rank);
    if (!axis || marked[*axis]) {
      return std::nullopt;
    }
    marked[*axis] = true;
  }
  return marked;
}

}  // namespace

View::View(const Shape& shape) : axes_(shape.size()) {
  uint64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const auto size = static_cast<uint64_t>(shape[axis]);
    if (size != 1) {
      axes_[axis].push_back({size, stride});
    }
    stride *= size;
  }
}

uint64_t View::size(size_t axis) const {
  uint64_t product = 1;
  for (const Run& run : axes_[axis]) {
    product *= run.size;
  }
  return product;
}

uint64_t View::element_count() const {
  uint64_t product = 1;
  for (size_t axis = 0; axis < rank(); ++axis) {
    product *= size(axis);
  }
  return product;
}

View::Run View::innermost_run(size_t axis) const {
  return axes_[axis].empty() ? Run{.size = 1, .stride = 0} : axes_[axis].back();
}

std::optional<size_t> View::axis_at(int64_t axis) const { return normalize_axis(axis, rank()); }

std::optional<View> View::transposed(std::span<const int64_t> permutation) const {
  View result;
  if (permutation.empty()) {
    result.axes_.assign(axes_.rbegin(), axes_.rend());
    return result;
  }
  if (permutation.size() != rank() || !mark_axes(permutation, rank())) {
    return std::nullopt;
  }
  for (const int64_t axis : permutation) {
    result.axes_.push_back(axes_[axis_at(axis).value_or(0)]);
  }
  return result;
}

std::optional<View> View::reshaped(std::span<const int64_t> shape) const {
  std::vector<uint64_t> sizes;
  std::optional<size_t> inferred;
  uint64_t left = element_count();
  for (const int64_t dimension : shape) {
    const size_t axis = sizes.size();
    uint64_t length = dimension > 0 ? static_cast<uint64_t>(dimension) : 0;
    if (dimension == -1 && !inferred) {
      inferred = axis;
      length = 1;
    } else if (dimension == 0 && axis < rank()) {
      length = size(axis);
    }
    if (length == 0 || left % length != 0) {
      return std::nullopt;
    }
    left /= length;
    sizes.push_back(length);
  }
  if (inferred) {
    sizes[*inferred] = left;
  } else if (left != 1) {
    return std::nullopt;
  }
  return regrouped(sizes);
}

std::optional<View> View::flattened(int64_t axis) const {
  const std::optional<size_t> split = std::cmp_equal(axis, rank()) ? rank() : axis_at(axis);
  if (!split) {
    return std::nullopt;
  }
  uint64_t rows = 1;
  for (size_t outer = 0; outer < *split; ++outer) {
    rows *= size(outer);
  }
  return regrouped({rows, element_count() / rows});
}

std::vector<View::Run> View::runs() const {
  std::vector<Run> runs;
  for (const Axis& axis : axes_) {
    for (const Run& run : axis) {
      if (!runs.empty() && runs.back().stride == run.size * run.stride) {
        runs.back() = {runs.back().size * run.size, run.stride};
      } else {
        runs.push_back(run);
      }
    }
  }
  return runs;
}

/// `sizes` multiply to the element count.
std::optional<View> View::regrouped(const std::vector<uint64_t>& sizes) const {
  std::vector<Run> runs = this->runs();
  // Deal the runs out to the new axes, innermost first.
  View result;
  result.axes_.resize(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0;) {
    for (uint64_t needed = sizes[axis]; needed > 1;) {
      Run& run = runs.back();
      const uint64_t taken = std::min(needed, run.size);
      if (std::max(needed, run.size) % taken != 0) {
        return std::nullopt;
      }
      result.axes_[axis].insert(result.axes_[axis].begin(), {taken, run.stride});
      needed /= taken;
      run = {run.size / taken, run.stride * taken};
      if (run.size == 1) {
        runs.pop_back();
      }
    }
  }
  return result;
}

std::optional<View> View::without_axes(std::span<const int64_t> axes) const {
  const std::optional<std::vector<bool>> dropped = mark_axes(axes, rank());
  if (!dropped) {
    return std::nullopt;
  }
  View result;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (axes.empty() ? size(axis) != 1 : !(*dropped)[axis]) {
      result.axes_.push_back(axes_[axis]);
    }
  }
  return result;
}

std::optional<View> View::with_new_axes(std::span<const int64_t> axes) const {
  const std::optional<std::vector<bool>> added = mark_axes(axes, rank() + axes.size());
  if (!added) {
    return std::nullopt;
  }
  View result;
  auto old_axis = axes_.begin();
  for (const bool is_new : *added) {
    result.axes_.push_back(is_new ? Axis() : *old_axis++);
  }
  return result;
}

}  // namespace graftwork::analysis
