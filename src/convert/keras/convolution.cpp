#include <algorithm>

#include "convert/keras/activations.h"
#include "convert/keras/window.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {
namespace {

/// Works on a tensor that has its channels first.
using Convolve = std::function<Expr(Call&, const Expr&)>;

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

/// [kernel..., first, second].
Shape kernel_shape(Shape kernel, int64_t first, int64_t second) {
  kernel.insert(kernel.end(), {first, second});
  return kernel;
}

/// From Keras's [kernel..., a, b] to ONNX's [b, a, kernel...].
Expr add_kernel(Call& call, const std::string& name, const Tensor& kernel) {
  const int64_t rank = std::ssize(kernel.shape());
  Shape order = axes_between(0, rank - 2);
  order.insert(order.begin(), {rank - 1, rank - 2});
  return call.parameter(name, transpose_tensor(kernel, order));
}

/// The bias is the layer's weight after the kernels, if it has one.
Exprs with_bias(Exprs inputs, Call& call, size_t index, int64_t channels) {
  if (call.layer().weights.size() > index) {
    inputs.push_back(call.parameter("bias", call.weight(index, {channels})));
  }
  return inputs;
}

Expr slide(const Window& window, const Exprs& inputs, int64_t groups) {
  Attributes attributes = window.attributes_for(inputs.front());
  attributes.insert(attributes.end(), {{"dilations", window.dilations}, {"group", groups}});
  return op("Conv", inputs, attributes);
}

LayerBuilder convolution_layer(Settings& settings, const Window& window, const Convolve& convolve) {
  settings.flag("use_bias");
  const Activation activation = read_activation(settings);
  return [=](Call& call) -> Values {
    const Expr x = call.float_input(window.tensor_rank());
    const auto build = [&](const Expr& input) { return convolve(call, input); };
    return {activation(with_channels_first(x, window.is_channels_first, build))};
  };
}

void require_one_group(Settings& settings) {
  if (settings.positive("groups", 1) != 1) {
    throw bad_setting("groups", settings.raw("groups"));
  }
}

LayerBuilder convolution(Settings& settings) {
  const Window window = read_window(settings);
  const int64_t filters = settings.positive("filters");
  const int64_t groups = settings.positive("groups", 1);
  if (filters % groups != 0) {
    throw bad_setting("groups", settings.raw("groups"));
  }
  return convolution_layer(settings, window, [=](Call& call, const Expr& x) {
    const Tensor kernel = call.weight(0, kernel_shape(window.sizes, -1, filters));
    return slide(window, with_bias({x, add_kernel(call, "kernel", kernel)}, call, 1, filters),
                 groups);
  });
}

struct DepthwiseKernel {
  Expr kernel;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
};

DepthwiseKernel add_depthwise_kernel(Call& call, const Window& window, int64_t multiplier) {
  const Tensor stored = call.weight(0, kernel_shape(window.sizes, -1, multiplier));
  const int64_t channels = stored.shape()[window.sizes.size()];
  const Tensor grouped =
      reshape_tensor(stored, kernel_shape(window.sizes, 1, channels * multiplier));
  return {add_kernel(call, "depthwise_kernel", grouped), channels, channels * multiplier};
}

LayerBuilder depthwise(Settings& settings) {
  const Window window = read_window(settings);
  const int64_t multiplier = settings.positive("depth_multiplier", 1);
  require_one_group(settings);
  return convolution_layer(settings, window, [=](Call& call, const Expr& x) {
    const auto [kernel, in_channels, out_channels] = add_depthwise_kernel(call, window, multiplier);
    return slide(window, with_bias({x, kernel}, call, 1, out_channels), in_channels);
  });
}

LayerBuilder separable(Settings& settings) {
  const Window window = read_window(settings);
  const int64_t filters = settings.positive("filters");
  const int64_t multiplier = settings.positive("depth_multiplier", 1);
  require_one_group(settings);
  const Shape ones(window.sizes.size(), 1);
  const Window point = {{ones, ones, ones}, "valid"};
  return convolution_layer(settings, window, [=](Call& call, const Expr& x) {
    const auto [kernel, in_channels, out_channels] = add_depthwise_kernel(call, window, multiplier);
    const Expr spread = slide(window, {x, kernel}, in_channels);
    const Expr mixer = add_kernel(call, "pointwise_kernel",
                                  call.weight(1, kernel_shape(ones, out_channels, filters)));
    return slide(point, with_bias({spread, mixer}, call, 2, filters), 1);
  });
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

Attributes transposed_attributes(Settings& settings, const Window& window) {
  const size_t rank = window.sizes.size();
  Shape given = settings.integers("output_padding", {});
  given = given.size() == 1 ? Shape(rank, given.front()) : given;
  if (window.padding == "causal" || (!given.empty() && given.size() != rank)) {
    throw unsupported("its padding is not one that Keras defines");
  }
  Shape pads(2 * rank);
  Shape extra(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!given.empty() && (given[axis] < 0 || given[axis] >= window.strides[axis])) {
      throw bad_setting("output_padding", settings.raw("output_padding"));
    }
    const int64_t excess = window.reach(axis) - last_span(window, axis, given);
    const int64_t cut = std::max<int64_t>(excess, 0);
    pads[axis] = cut / 2;
    pads[rank + axis] = cut - cut / 2;
    extra[axis] = cut - excess;
  }
  return {{"kernel_shape", window.sizes},
          {"strides", window.strides},
          {"dilations", window.dilations},
          {"pads", pads},
          {"output_padding", extra}};
}

LayerBuilder transposed(Settings& settings) {
  const Window window = read_window(settings);
  const int64_t filters = settings.positive("filters");
  require_one_group(settings);
  const Attributes attributes = transposed_attributes(settings, window);
  return convolution_layer(settings, window, [=](Call& call, const Expr& x) {
    const Tensor kernel =
        call.weight(0, kernel_shape(window.sizes, filters, x.size(1).value_or(-1)));
    return op("ConvTranspose", with_bias({x, add_kernel(call, "kernel", kernel)}, call, 1, filters),
              attributes);
  });
}

}  // namespace

Rules convolution_rules() {
  return {
      {{"Conv1D", "Conv2D", "Conv3D"}, convolution},
      {{"DepthwiseConv1D", "DepthwiseConv2D"}, depthwise},
      {{"SeparableConv1D", "SeparableConv2D"}, separable},
      {{"Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"}, transposed},
  };
}

}  // namespace graftwork::keras
