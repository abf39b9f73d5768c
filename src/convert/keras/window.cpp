#include "convert/keras/window.h"

namespace graftwork::keras {
namespace {

Attribute padding_for(const Window& window, const Expr& x) {
  const size_t rank = window.sizes.size();
  std::optional<Integers> pads =
      window.padding == "same" ? window.same_pads(x) : Integers(2 * rank);
  if (!pads) {
    if (window.leaves_gaps()) {
      throw unsupported("padding='same' with a stride beyond the kernel needs fixed input sizes");
    }
    return {"auto_pad", std::string("SAME_UPPER")};
  }
  if (window.padding == "causal") {
    pads->front() = window.reach(0) - 1;
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const std::optional<int64_t> size = x.size(static_cast<int64_t>(axis) + 2);
    if (size && *size + pads->at(axis) + pads->at(rank + axis) < window.reach(axis)) {
      throw unsupported("its window is larger than its input");
    }
  }
  return {"pads", *pads};
}

}  // namespace

Attributes Window::attributes_for(const Expr& x) const {
  return {{"kernel_shape", sizes}, {"strides", strides}, padding_for(*this, x)};
}

Expr with_channels_first(const Expr& x, bool is_channels_first,
                         const std::function<Expr(const Expr&)>& build) {
  return is_channels_first ? build(x) : move_axis(build(move_axis(x, -1, 1)), 1, -1);
}

}  // namespace graftwork::keras
