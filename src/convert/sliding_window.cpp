#include "convert/sliding_window.h"

#include <algorithm>

namespace graftwork::convert {

void require_aligned_in_3d(int64_t stride, int64_t reach) {
  if (stride > reach + 1) {
    throw unsupported("pads in 3D with a stride far beyond its window");
  }
}

std::optional<Integers> SlidingWindow::same_pads(const Expr& x) const {
  Integers pads(2 * sizes.size());
  bool is_fixed = true;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes.size() == 3) {
      require_aligned_in_3d(strides[axis], reach(axis));
    }
    const bool size_matters = strides[axis] != 1 && reach(axis) != 1;
    const std::optional<int64_t> size = size_matters ? x.size(static_cast<int64_t>(axis) + 2) : 1;
    const int64_t total =
        std::max<int64_t>(reach(axis) - 1 - (size.value_or(1) - 1) % strides[axis], 0);
    pads[axis] = total / 2;
    pads[axis + sizes.size()] = total - total / 2;
    is_fixed = is_fixed && size.has_value();
  }
  return is_fixed ? std::optional(pads) : std::nullopt;
}

bool SlidingWindow::leaves_gaps() const {
  return std::ranges::any_of(axes_between(0, std::ssize(sizes)),
                             [&](int64_t axis) { return reach(axis) < strides[axis]; });
}

}  // namespace graftwork::convert
