#include "convert/keras/window.h"

#include <algorithm>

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

/// The output's size is (input - 1) * stride plus this.
int64_t last_span(const Window& window, size_t axis, const Shape& output_padding) {
  const int64_t reach = window.reach(axis);
  const bool is_same = window.padding == "same";
  if (output_padding.empty()) {
    return is_same ? window.strides[axis] : std::max(reach, window.strides[axis]);
  }
  return (is_same ? reach % 2 : reach) + output_padding[axis];
}

}  // namespace

Attributes Window::transposed_attributes(Shape given) const {
  const size_t rank = sizes.size();
  given = given.size() == 1 ? Shape(rank, given.front()) : given;
  if (padding == "causal" || (!given.empty() && given.size() != rank)) {
    throw unsupported("its padding is not one that Keras defines");
  }
  Shape pads(2 * rank);
  Shape extra(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!given.empty() && (given[axis] < 0 || given[axis] >= strides[axis])) {
      throw unsupported("its output_padding is negative, or not below its strides");
    }
    const int64_t excess = reach(axis) - last_span(*this, axis, given);
    const int64_t cut = std::max<int64_t>(excess, 0);
    pads[axis] = cut / 2;
    pads[rank + axis] = cut - cut / 2;
    extra[axis] = cut - excess;
  }
  return {{"kernel_shape", sizes},
          {"strides", strides},
          {"dilations", dilations},
          {"pads", pads},
          {"output_padding", extra}};
}

Attributes Window::attributes_for(const Expr& x) const {
  return {{"kernel_shape", sizes}, {"strides", strides}, padding_for(*this, x)};
}

Expr Window::slide(const Exprs& inputs, int64_t groups) const {
  Attributes attributes = attributes_for(inputs.front());
  attributes.insert(attributes.end(), {{"dilations", dilations}, {"group", groups}});
  return op("Conv", inputs, attributes);
}

Window read_window(Settings& settings) {
  Window window = {{settings.sizes("kernel_size"), settings.sizes("strides", {1}),
                    settings.sizes("dilation_rate", {1})},
                   settings.choice("padding", {"valid", "same", "causal"}),
                   settings.is_channels_first()};
  if (std::ranges::max(window.strides) > 1 && std::ranges::max(window.dilations) > 1) {
    throw unsupported("it has both strides and dilation, which Keras does not define");
  }
  if (window.padding == "causal" && window.sizes.size() != 1) {
    throw bad_setting("padding", settings.raw("padding"));
  }
  return window;
}

Shape kernel_order(int64_t rank) {
  Shape order = axes_between(0, rank - 2);
  order.insert(order.begin(), {rank - 1, rank - 2});
  return order;
}

Expr with_channels_first(const Expr& x, bool is_channels_first,
                         const std::function<Expr(const Expr&)>& build) {
  return is_channels_first ? build(x) : move_axis(build(move_axis(x, -1, 1)), 1, -1);
}

}  // namespace graftwork::keras
