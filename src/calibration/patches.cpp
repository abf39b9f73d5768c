#include "internal/calibration/patches.h"

#include <algorithm>

namespace graftwork::calibration {
namespace {

/// How a convolution's window moves along one axis.
struct WindowAxis {
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  int64_t steps;
};

std::vector<WindowAxis> window_axes(const Shape& kernel, const Node& node, const Shape& input) {
  const size_t rank = kernel.size();
  const Shape pads = node.attribute_or("pads", Shape(2 * rank));
  const auto padding = node.attribute_or<std::string>("auto_pad", "NOTSET");
  std::vector<WindowAxis> axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t size = input.at(axis + 2);
    const int64_t stride = node.attribute_or("strides", Shape(rank, 1)).at(axis);
    const int64_t dilation = node.attribute_or("dilations", Shape(rank, 1)).at(axis);
    const int64_t reach = (kernel[axis] - 1) * dilation + 1;
    int64_t before = pads.at(axis);
    int64_t total = before + pads.at(axis + rank);
    if (padding.starts_with("SAME")) {
      total = std::max<int64_t>(reach - 1 - (size - 1) % stride, 0);
      before = padding == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    axes.push_back({size, stride, dilation, before, (size + total - reach) / stride + 1});
  }
  return axes;
}

std::vector<Shape> sources_of(const Shape& kernel, const std::vector<WindowAxis>& axes) {
  std::vector<Shape> sources = {{0}};
  size_t axis = 0;
  for (const WindowAxis& along : axes) {
    std::vector<Shape> longer;
    for (const Shape& outer : sources) {
      for (int64_t tap = 0; tap < kernel[axis]; ++tap) {
        Shape& inner = longer.emplace_back();
        for (size_t index = 0; index < outer.size() * along.steps; ++index) {
          const int64_t start = outer[index / along.steps];
          const int64_t place = static_cast<int64_t>(index % along.steps) * along.stride +
                                tap * along.dilation - along.pad;
          inner.push_back(
              start < 0 || place < 0 || place >= along.size ? -1 : start * along.size + place);
        }
      }
    }
    sources = std::move(longer);
    ++axis;
  }
  return sources;
}

}  // namespace

std::vector<Shape> patch_sources(const Node& convolution, const Shape& kernel, const Shape& input) {
  if (input.size() != kernel.size() + 2) {
    return {};
  }
  const std::vector<WindowAxis> axes = window_axes(kernel, convolution, input);
  const bool fits =
      std::ranges::all_of(axes, [](const WindowAxis& each) { return each.steps > 0; });
  return fits ? sources_of(kernel, axes) : std::vector<Shape>();
}

}  // namespace graftwork::calibration
