#include "tensor/compose.h"

#include <algorithm>
#include <cstdlib>

// An index into the inner view is a number with one digit for each of its axes. If no position of
// the outer view carries from one digit into the next, each outer step is a fixed step in the
// source.
namespace graftwork {
namespace {

int64_t digit_of(int64_t index, const GatherAxis& axis) { return index / axis.to % axis.length; }

/// Appends the axis, as several if it runs through whole rows of the inner view.
void append_split(GatherAxis axis, const GatherBox& inner, std::vector<GatherAxis>& axes) {
  const auto place = std::ssize(axes);
  for (size_t index = inner.axes.size(); index-- > 1 && axis.from != 0;) {
    const int64_t row = inner.axes[index - 1].to;
    const int64_t steps = row / std::abs(axis.from);
    if (row % axis.from == 0 && steps > 1 && steps < axis.length && axis.length % steps == 0) {
      axes.insert(axes.begin() + place, {.length = steps, .from = axis.from});
      axis = {.length = axis.length / steps, .from = axis.from * steps};
    }
  }
  axes.insert(axes.begin() + place, axis);
}

}  // namespace

std::optional<StridedView> compose_views(const GatherBox& outer, const GatherBox& inner) {
  std::vector<GatherAxis> axes;
  for (const GatherAxis& axis : outer.axes) {
    append_split(axis, inner, axes);
  }
  StridedView view = {.strides = std::vector<int64_t>(axes.size()), .first = inner.first};
  std::ranges::transform(axes, std::back_inserter(view.shape), &GatherAxis::length);
  for (const GatherAxis& digit : inner.axes) {
    int64_t lowest = digit_of(outer.first, digit);
    int64_t highest = lowest;
    view.first += lowest * digit.from;
    for (size_t index = 0; index < axes.size(); ++index) {
      const int64_t step = digit_of(axes[index].from, digit);  // It has the stride's sign.
      (step < 0 ? lowest : highest) += step * (axes[index].length - 1);
      view.strides[index] += step * digit.from;
    }
    if (lowest < 0 || highest >= digit.length) {
      return std::nullopt;
    }
  }
  return view;
}

}  // namespace graftwork
