#include <algorithm>

#include "convert/keras/activations.h"
#include "convert/keras/window.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {
namespace {

/// Works on a tensor that has its channels first.
using Convolve = std::function<Expr(Call&, const Expr&)>;

/// [kernel..., first, second].
Shape kernel_shape(Shape kernel, int64_t first, int64_t second) {
  kernel.insert(kernel.end(), {first, second});
  return kernel;
}

Expr add_kernel(Call& call, const std::string& name, const Tensor& kernel) {
  return call.parameter(name, transpose_tensor(kernel, kernel_order(std::ssize(kernel.shape()))));
}

/// The bias is the layer's weight after the kernels, if it has one.
Exprs with_bias(Exprs inputs, Call& call, size_t index, int64_t channels) {
  if (call.layer().weights.size() > index) {
    inputs.push_back(call.parameter("bias", call.weight(index, {channels})));
  }
  return inputs;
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
    return window.slide(with_bias({x, add_kernel(call, "kernel", kernel)}, call, 1, filters),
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
    return window.slide(with_bias({x, kernel}, call, 1, out_channels), in_channels);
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
    const Expr spread = window.slide({x, kernel}, in_channels);
    const Expr mixer = add_kernel(call, "pointwise_kernel",
                                  call.weight(1, kernel_shape(ones, out_channels, filters)));
    return point.slide(with_bias({spread, mixer}, call, 2, filters), 1);
  });
}

/// Each place of the result has a kernel and a bias of its own.
LayerBuilder locally_connected(Settings& settings) {
  const Window window = read_window(settings);
  const int64_t filters = settings.positive("filters");
  if (settings.positive("implementation", 1) != 1 || window.padding != "valid" ||
      window.is_channels_first) {
    throw unsupported("only implementation 1 with the channels last is supported");
  }
  return convolution_layer(settings, window, [=](Call& call, const Expr& input) {
    const bool is_line = input.rank() == 3;
    const Expr x = move_axis(is_line ? unsqueeze(input, {2}) : input, 1, -1);
    const auto of_four = [&](const Shape& sizes) {
      return Integers{1, is_line ? 1 : sizes.front(), sizes.back(), 1};
    };
    const Expr patches = tensorflow("ExtractImagePatches", {x},
                                    {{"ksizes", of_four(window.sizes)},
                                     {"strides", of_four(window.strides)},
                                     {"rates", Integers(4, 1)},
                                     {"padding", "VALID"}});
    const Shape places = {patches.fixed_size(1), patches.fixed_size(2)};
    const Tensor kernel = call.weight(0, {places[0] * places[1], patches.fixed_size(3), filters});
    Expr y = squeeze(
        matmul(unsqueeze(patches, {3}),
               call.parameter(
                   "kernel",
                   reshape_tensor(kernel, kernel_shape(places, patches.fixed_size(3), filters)))),
        {3});
    y = is_line ? squeeze(y, {1}) : y;
    if (call.layer().weights.size() > 1) {
      y = y +
          call.parameter("bias", call.weight(1, is_line ? Shape{places[1], filters}
                                                        : Shape{places[0], places[1], filters}));
    }
    return move_axis(y, -1, 1);
  });
}

LayerBuilder transposed(Settings& settings) {
  const Window window = read_window(settings);
  const int64_t filters = settings.positive("filters");
  require_one_group(settings);
  const Attributes attributes =
      window.transposed_attributes(settings.integers("output_padding", {}));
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
      {{"LocallyConnected1D", "LocallyConnected2D"}, locally_connected},
      {{"SeparableConv1D", "SeparableConv2D"}, separable},
      {{"Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"}, transposed},
  };
}

}  // namespace graftwork::keras
