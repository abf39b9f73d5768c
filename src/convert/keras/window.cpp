#include "convert/keras/window.h"

#include <algorithm>

namespace graftwork::keras {
namespace {

/// The padding of both ends together. Nothing if it depends on a size that is not fixed.
std::optional<int64_t> total_padding(const Window& window, size_t axis, int64_t size) {
  const int64_t stride = window.strides[axis];
  const int64_t reach = window.reach(axis);
  if (window.padding == "valid") {
    return 0;
  }
  if (window.padding == "causal" || stride == 1 || reach == 1) {
    return reach - 1;
  }
  if (size < 0) {
    return std::nullopt;
  }
  const int64_t last_step = size % stride == 0 ? stride : size % stride;
  return std::max<int64_t>(reach - last_step, 0);
}

/// ONNX Runtime's own padding goes negative where a stride skips elements.
Attribute automatic_padding(const Window& window) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    if (window.kernel[axis] < window.strides[axis]) {
      throw unsupported("padding='same' with a stride beyond the kernel needs fixed input sizes");
    }
  }
  return {"auto_pad", std::string("SAME_UPPER")};
}

Attribute padding_for(const Window& window, const Expr& x) {
  const size_t rank = window.kernel.size();
  Shape pads(2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t size = x.size(static_cast<int64_t>(axis) + 2).value_or(-1);
    // TensorFlow shifts such a window on the CPU, against its own definition.
    if (rank == 3 && window.padding == "same" && window.strides[axis] > window.reach(axis) + 1) {
      throw unsupported(
          "padding='same' with a stride far beyond the kernel is not supported in 3D");
    }
    const std::optional<int64_t> total = total_padding(window, axis, size);
    if (!total) {
      return automatic_padding(window);
    }
    if (size >= 0 && size + *total < window.reach(axis)) {
      throw unsupported("its window is larger than its input");
    }
    pads[axis] = window.padding == "causal" ? *total : *total / 2;
    pads[rank + axis] = *total - pads[axis];
  }
  return {"pads", pads};
}

}  // namespace

Attributes Window::attributes_for(const Expr& x) const {
  return {{"kernel_shape", kernel}, {"strides", strides}, padding_for(*this, x)};
}

Expr with_channels_first(const Expr& x, bool is_channels_first,
                         const std::function<Expr(const Expr&)>& build) {
  return is_channels_first ? build(x) : move_axis(build(move_axis(x, -1, 1)), 1, -1);
}

}  // namespace graftwork::keras
