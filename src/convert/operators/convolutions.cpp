#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "convert/windows.h"

namespace graftwork::convert {
namespace {

Integers spatial_sizes(const Expr& filter, int64_t rank) {
  Integers sizes;
  for (int64_t axis = 0; axis < rank - 2; ++axis) {
    sizes.push_back(filter.fixed_size(axis));
  }
  return sizes;
}

/// TensorFlow's filters have their two channel axes last, and ONNX's first and swapped.
Expr to_onnx_filter(const Expr& filter, int64_t rank) {
  Integers order = {rank - 1, rank - 2};
  std::ranges::copy(axes_between(0, rank - 2), std::back_inserter(order));
  return transpose(filter, order);
}

Expr convolve(const Call& call, const Expr& filter, int64_t rank, std::optional<int64_t> groups) {
  Window window(call, rank);
  window.sizes = spatial_sizes(filter, rank);
  Expr x = window.to_channels_first(call[0]);
  Attributes attributes = window.attributes_for(x, 0);
  const int64_t width = std::max<int64_t>(filter.size(-2).value_or(1), 1);
  attributes.push_back(
      {"group", groups.value_or(filter.size(-2) ? x.size(1).value_or(width) / width : 1)});
  return window.to_own_layout(op("Conv", {x, to_onnx_filter(filter, rank)}, attributes));
}

Results convolve_any_rank(const Call& call) {
  if (call.integer("batch_dims", 1) != 1) {
    throw unsupported("has more than one batch axis");
  }
  return convolve(call, call[1], call[1].rank(), call.integer("groups", 1));
}

/// As the filter of a convolution with a group for each channel.
Expr as_grouped(const Expr& filter) {
  return reshape(filter, Integers{filter.fixed_size(0), filter.fixed_size(1), 1,
                                  filter.fixed_size(2) * filter.fixed_size(3)});
}

Results convolve_depthwise(const Call& call) {
  return convolve(call, as_grouped(call[1]), 4, call[1].fixed_size(2));
}

/// What a transposed convolution must give, against all that its windows reach.
struct Margins {
  Exprs before;    ///< To be cut off.
  Exprs after;     ///< To be cut off or, if negative, filled with zeros.
  Integers fixed;  ///< Both, if they are known.
};

/// How many windows of the forward convolution fit along an axis of that size.
int64_t count_windows(const Window& window, size_t axis, int64_t size) {
  const int64_t stride = window.strides[axis];
  if (window.padding == "SAME") {
    return (size + stride - 1) / stride;
  }
  if (window.padding == "EXPLICIT") {
    size += window.explicit_pads[axis] + window.explicit_pads[axis + window.sizes.size()];
  }
  return (size - window.reach(axis) + stride) / stride;
}

Margins find_margins(const Window& window, const Expr& x, const Expr& wanted) {
  const int64_t leading = window.has_channels_last ? 1 : 2;
  const int64_t first = wanted.size(0) == 2 ? 0 : leading;  // It may list the spatial sizes alone.
  Margins margins;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    const int64_t place = first + static_cast<int64_t>(axis);
    const std::optional<int64_t> known = wanted.element(place);
    const std::optional<int64_t> windows = x.size(static_cast<int64_t>(axis) + 2);
    if (known && windows &&
        (*known < 0 || *known > INT32_MAX || count_windows(window, axis, *known) != *windows)) {
      throw unsupported(
          fmt::format("cannot make a size of {} from one of {} with its window", *known, *windows));
    }
    const Expr size = known ? x.ints({*known}) : gather(as_int64(wanted), x.ints({place}));
    const Expr whole = (size_of(x, static_cast<int64_t>(axis) + 2) - 1) *
                           static_cast<double>(window.strides[axis]) +
                       static_cast<double>(window.reach(axis));
    const int64_t given = window.padding == "EXPLICIT" ? window.explicit_pads[axis] : 0;
    margins.before.push_back(window.padding == "SAME" ? maximum(whole - size, 0) / 2
                                                      : x.ints({given}));
    margins.after.push_back(whole - size - margins.before.back());
  }
  if (const Expr both = concat({concat(margins.before), concat(margins.after)}); both.constant()) {
    margins.fixed = both.integers();
  }
  return margins;
}

Expr convolve_transposed(const Call& call, const Expr& filter, int64_t rank, int64_t groups) {
  Window window(call, rank);
  window.sizes = spatial_sizes(filter, rank);
  const Expr x = window.to_channels_first(call[2]);
  Margins margins = find_margins(window, x, call[0]);
  Attributes attributes = {{"kernel_shape", window.sizes},
                           {"strides", window.strides},
                           {"dilations", window.dilations},
                           {"group", groups}};
  const Expr weight = to_onnx_filter(filter, rank);
  if (!margins.fixed.empty()) {
    Integers extra;
    for (int64_t& after : std::span(margins.fixed).subspan(window.sizes.size())) {
      extra.push_back(std::max<int64_t>(-after, 0));
      after += extra.back();
    }
    attributes.insert(attributes.end(), {{"pads", margins.fixed}, {"output_padding", extra}});
    return window.to_own_layout(op("ConvTranspose", {x, weight}, attributes));
  }
  const Expr whole = op("ConvTranspose", {x, weight}, attributes);
  const Expr cuts =
      concat({x.ints({0, 0}), concat(margins.before), x.ints({0, 0}), concat(margins.after)});
  Shape shape(rank, -1);
  shape[1] = whole.size(1).value_or(-1);
  return window.to_own_layout(with_shape(op("Pad", {whole, -cuts}), shape));
}

Rule transposed_convolution(int64_t rank) {
  return [rank](const Call& call) {
    const bool has_channels_last = !call.text("data_format").starts_with("NC");
    const int64_t width = std::max<int64_t>(call[1].fixed_size(-2), 1);
    const std::optional<int64_t> channels =
        call[0].size(0) == rank ? call[0].element(has_channels_last ? rank - 1 : 1) : width;
    return convolve_transposed(call, call[1], rank, channels.value_or(width) / width);
  };
}

Results convolve_depthwise_transposed(const Call& call) {
  return convolve_transposed(call, as_grouped(call[1]), 4, call[1].fixed_size(2));
}

Window pooling_window(const Call& call, int64_t rank) {
  Window window(call, rank);
  const bool has_inputs = call.inputs.size() == 3;
  window.sizes = window.spatial(has_inputs ? call[1].integers() : call.integers("ksize"), "pools");
  window.strides = has_inputs ? window.spatial(call[2].integers(), "strides") : window.strides;
  return window;
}

Rule max_pool(int64_t rank) {
  return [rank](const Call& call) {
    const Window window = pooling_window(call, rank);
    Expr x = window.to_channels_first(call[0]);
    const Attributes attributes = window.attributes_for(x, -INFINITY);
    return window.to_own_layout(op("MaxPool", {x}, attributes));
  };
}

/// The padding does not count towards an average.
Rule average_pool(int64_t rank) {
  return [rank](const Call& call) {
    const Window window = pooling_window(call, rank);
    bool is_padded = false;
    const auto average = [&](const Expr& input) {
      Expr x = input;
      const Attributes attributes = window.attributes_for(x, 0);
      is_padded = x.value() != input.value();
      return op("AveragePool", {x}, attributes);
    };
    const Expr x = window.to_channels_first(call[0]);
    const Expr result = average(x);
    return window.to_own_layout(is_padded ? result / average(expand(x.like(1), shape_of(x)))
                                          : result);
  };
}

/// ONNX counts the place in the whole tensor with its channels first.
Results max_pool_with_places(const Call& call) {
  const Window window = pooling_window(call, 4);
  const Expr unpadded = window.to_channels_first(call[0]);
  Expr x = unpadded;
  const Attributes attributes = window.attributes_for(x, -INFINITY);
  if (x.value() != unpadded.value()) {
    throw unsupported("strides past its window over a size that is not fixed");
  }
  const Exprs pooled = ops("MaxPool", 2, {x}, attributes);
  const Expr channels = size_of(x, 1);
  const Expr area = size_of(x, 2) * size_of(x, 3);
  const Expr plane = pooled[1] / area;
  Expr places = op("Mod", {pooled[1], area}) * channels + op("Mod", {plane, channels});
  if (call.flag("include_batch_in_index")) {
    places = places + plane / channels * area * channels;
  }
  return Exprs{window.to_own_layout(pooled[0]), window.to_own_layout(places)};
}

}  // namespace

Family convolutions() {
  return {"Convolutions and pooling",
          {
              {"AvgPool", average_pool(4)},
              {"AvgPool3D", average_pool(5)},
              {"Conv", convolve_any_rank},
              {"Conv2D", [](const Call& call) { return convolve(call, call[1], 4, std::nullopt); }},
              {"Conv2DBackpropInput", transposed_convolution(4)},
              {"Conv3D", [](const Call& call) { return convolve(call, call[1], 5, std::nullopt); }},
              {"Conv3DBackpropInputV2", transposed_convolution(5)},
              {"DepthwiseConv2dNative", convolve_depthwise},
              {"DepthwiseConv2dNativeBackpropInput", convolve_depthwise_transposed},
              {"MaxPool", max_pool(4)},
              {"MaxPool3D", max_pool(5)},
              {"MaxPoolV2", max_pool(4)},
              {"MaxPoolWithArgmax", max_pool_with_places},
          }};
}

}  // namespace graftwork::convert
