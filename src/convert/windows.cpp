#include "convert/windows.h"

#include <fmt/format.h>

#include <algorithm>

namespace graftwork::convert {

namespace {

Expr padded_at_run_time(const Expr& x, const Window& window, double filler) {
  Integers reaches;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    reaches.push_back(window.reach(axis));
  }
  const Expr total =
      maximum(x.ints(reaches) - 1 - op("Mod", {sizes_of(x, 2) - 1, x.ints(window.strides)}), 0);
  const Expr pads = concat({x.ints({0, 0}), total / 2, x.ints({0, 0}), total - total / 2});
  Shape shape(window.rank, -1);
  shape[1] = x.size(1).value_or(-1);
  return with_shape(op("Pad", {x, pads, x.like(filler)}), shape);
}

}  // namespace

Window::Window(const Call& call, int64_t rank) : rank(rank), padding(call.text("padding")) {
  const std::string format = call.text("data_format", "NHWC");
  has_channels_last = !format.starts_with("NC") && format != "CHANNELS_FIRST";
  if (format.find("VECT") != std::string::npos ||
      (padding != "VALID" && padding != "SAME" && padding != "EXPLICIT")) {
    throw unsupported(fmt::format("has the layout {} and the padding '{}'", format, padding));
  }
  strides = spatial(call.integers("strides", Integers(rank, 1)), "strides");
  const Integers given = call.integers("dilations");
  dilations = spatial(given.empty() ? Integers(rank, 1) : given, "dilates");
  const Integers pairs = call.integers("explicit_paddings");
  for (size_t side = 0; side < 2 && padding == "EXPLICIT"; ++side) {
    Integers amounts;
    for (size_t index = side; index < pairs.size(); index += 2) {
      amounts.push_back(pairs[index] + 1);
    }
    for (const int64_t amount : spatial(amounts, "pads")) {
      explicit_pads.push_back(amount - 1);
    }
  }
}

Integers Window::spatial(const Integers& all, const char* what) const {
  if (std::ssize(all) != rank || std::ranges::min(all) < 1 || std::ranges::max(all) > INT32_MAX) {
    throw unsupported("has a window that does not fit its input");
  }
  if (all.front() != 1 || (has_channels_last ? all.back() : all[1]) != 1) {
    throw unsupported(fmt::format("{} across the batch or the channels", what));
  }
  const auto first = all.begin() + (has_channels_last ? 1 : 2);
  return {first, first + rank - 2};
}

Attributes Window::attributes_for(Expr& x, double filler) const {
  Attributes attributes = {{"kernel_shape", sizes}, {"strides", strides}};
  const bool is_dilated = std::ranges::max(dilations) != 1;
  if (is_dilated) {
    attributes.push_back({"dilations", dilations});
  }
  if (padding != "SAME") {
    attributes.push_back({"pads", padding == "VALID" ? Integers(2 * sizes.size()) : explicit_pads});
    return attributes;
  }
  if (const std::optional<Integers> pads = same_pads(x)) {
    attributes.push_back({"pads", *pads});
  } else if (!is_dilated && !leaves_gaps()) {
    attributes.push_back({"auto_pad", "SAME_UPPER"});
  } else {
    x = padded_at_run_time(x, *this, filler);
  }
  return attributes;
}

}  // namespace graftwork::convert
