// The functional forms of layers: convolutions, pools, norms and attention.

#include <algorithm>
#include <cmath>

#include "convert/keras/operations/operation.h"
#include "convert/keras/window.h"
#include "internal/base/text.h"

namespace graftwork::keras {
namespace {

constexpr double kUsualEpsilon = 1e-7;

/// One for each spatial axis. TensorFlow may also give one for the batch and the channels.
Shape spatial_setting(Called call, std::string_view names, const Shape& usual) {
  const auto rank = static_cast<size_t>(std::max<int64_t>(call.tensor().rank() - 2, 0));
  Shape sizes = call.integers(names, usual);
  if (sizes.size() == rank + 2 && call.is_from_tensorflow()) {
    sizes.erase(sizes.begin() + (call.has_channels_first() ? 1 : std::ssize(sizes) - 1));
    sizes.erase(sizes.begin());
  }
  sizes = sizes.size() == 1 ? Shape(rank, sizes.front()) : sizes;
  if (sizes.size() != rank || rank == 0 || std::ranges::min(sizes) < 1) {
    throw bad_setting(names, call.setting(names));
  }
  return sizes;
}

Window window_of(Called call, const Shape& sizes, const Shape& usual_strides) {
  const std::string padding = lower_case(call.text("padding", "valid"));
  if (padding != "valid" && padding != "same") {
    throw bad_setting("padding", call.setting("padding"));
  }
  return {{sizes, spatial_setting(call, "strides stride", usual_strides),
           spatial_setting(call, "dilation_rate dilations rate", {1})},
          padding,
          call.has_channels_first()};
}

Rule pool_operation(std::string_view classes, const char* type) {
  return operation(classes, [=](Called call) {
    const Shape sizes = spatial_setting(call, "pool_size ksize", {});
    const Window window = window_of(call, sizes, call.is_from_tensorflow() ? Shape{1} : sizes);
    return with_channels_first(call.floats(), window.is_channels_first, [&](const Expr& x) {
      return op(type, {x}, window.attributes_for(x));
    });
  });
}

Rule adaptive_pool_operation(std::string_view classes, bool takes_maximum) {
  return operation(classes, [=](Called call) {
    return pool_adaptively(call.floats(), spatial_setting(call, "output_size", {}),
                           call.has_channels_first(), takes_maximum);
  });
}

Shape window_sizes(Called call, const Expr& kernel) {
  require_rank(kernel, call.floats().rank());
  Shape sizes;
  for (const int64_t axis : axes_between(0, kernel.rank() - 2)) {
    sizes.push_back(kernel.fixed_size(axis));
  }
  return sizes;
}

Expr convolve(Called call, Expr kernel, bool is_depthwise) {
  Shape sizes = window_sizes(call, kernel);
  const Window window = window_of(call, sizes, {1});
  if (is_depthwise) {
    sizes.insert(sizes.end(), {1, kernel.fixed_size(-2) * kernel.fixed_size(-1)});
    kernel = reshape(kernel, sizes);
  }
  return with_channels_first(call.floats(), window.is_channels_first, [&](const Expr& x) {
    return window.slide({x, transpose(kernel, kernel_order(kernel.rank()))},
                        x.fixed_size(1) / std::max<int64_t>(kernel.fixed_size(-2), 1));
  });
}

Outputs separable_convolution(Called call) {
  const Expr mixer = call.floats(2, "pointwise_kernel pointwise_filter");
  const Expr spread = convolve(call, call.floats(1, "depthwise_kernel depthwise_filter"), true);
  const int64_t channels = call.has_channels_first() ? 1 : -1;
  return move_axis(
      matmul(move_axis(spread, channels, -1), squeeze(mixer, axes_between(0, mixer.rank() - 2))),
      -1, channels);
}

Outputs transposed_convolution(Called call) {
  const Expr kernel = call.floats(1, "kernel");
  const Window window = window_of(call, window_sizes(call, kernel), {1});
  const Attributes attributes = window.transposed_attributes(call.integers("output_padding"));
  return with_channels_first(call.floats(), window.is_channels_first, [&](const Expr& x) {
    return op("ConvTranspose", {x, transpose(kernel, kernel_order(kernel.rank()))}, attributes);
  });
}

/// TensorFlow is told the shape of the result. A line is taken as an image of one row.
Outputs transposed_to_shape(Called call) {
  const Expr kernel = call.floats(1, "filters filter");
  Window window = window_of(call, window_sizes(call, kernel), {1});
  Expr x = window.is_channels_first ? move_axis(call.floats(), 1, -1) : call.floats();
  Expr shape = call.sizes("output_shape");
  if (window.is_channels_first) {
    shape = concat({slice(shape, 0, 0, 1), slice(shape, 0, 2), slice(shape, 0, 1, 2)});
  }
  const bool is_line = x.rank() == 3;
  const auto for_all_axes = [&](Integers steps) {
    steps.insert(steps.begin(), is_line ? 2 : 1, 1);
    steps.push_back(1);
    return steps;
  };
  x = tensorflow(
      x.rank() == 5 ? "Conv3DBackpropInputV2" : "Conv2DBackpropInput",
      is_line ? Exprs{concat({slice(shape, 0, 0, 1), x.ints({1}), slice(shape, 0, 1)}),
                      unsqueeze(kernel, {0}), unsqueeze(x, {1})}
              : Exprs{shape, kernel, x},
      {{"strides", for_all_axes(window.strides)},
       {"dilations", for_all_axes(window.dilations)},
       {"padding", lower_case(call.text("padding", "same")) == "same" ? "SAME" : "VALID"}});
  x = is_line ? squeeze(x, {1}) : x;
  return window.is_channels_first ? move_axis(x, -1, 1) : x;
}

Outputs pool_of_any_kind(Called call) {
  const Window window = window_of(call, spatial_setting(call, "window_shape", {}), {1});
  if (std::ranges::max(window.dilations) > 1) {
    throw bad_setting("dilations", call.setting("dilations"));
  }
  return with_channels_first(call.floats(), window.is_channels_first, [&](const Expr& x) {
    return op(call.text("pooling_type") == "MAX" ? "MaxPool" : "AveragePool", {x},
              window.attributes_for(x));
  });
}

/// Applies an optional argument, which has one value for each place along `axes`.
Expr with_affine(Called call, const Expr& x, const Integers& axes, size_t place,
                 std::string_view names, const char* type) {
  const Expr given = call.optional(place, names, x.dtype());
  if (!given.is_given()) {
    return x;
  }
  Shape shape(x.rank(), 1);
  std::ranges::for_each(axes, [&](int64_t axis) { shape[axis] = x.fixed_size(axis); });
  return op(type, {x, given.rank() == std::ssize(axes) ? reshape(given, shape) : given});
}

Outputs batch_norm(Called call) {
  const Expr x = call.floats();
  const int64_t axis = x.axis(call.integer("axis"));
  const Expr variance = unsqueeze(call.floats(2, "variance"), axes_between(1, x.rank() - axis));
  const Expr y = with_affine(call, x, {axis}, 1, "mean", "Sub") /
                 op("Sqrt", {variance + call.real("epsilon", 1e-3)});
  return with_affine(call, with_affine(call, y, {axis}, 4, "scale", "Mul"), {axis}, 3, "offset",
                     "Add");
}

/// Its arguments broadcast.
Outputs tensorflow_batch_norm(Called call) {
  const Expr y = (call.floats() - call.floats(1, "mean")) /
                 op("Sqrt", {call.floats(2, "variance") + call.real("variance_epsilon")});
  const Expr scaled = call.has("scale") ? y * call.floats(4, "scale") : y;
  return call.has("offset") ? scaled + call.floats(3, "offset") : scaled;
}

Outputs layer_norm_operation(Called call) {
  const Expr x = call.floats();
  const Integers axes = sorted_axes(x, call.integers("axis", {-1}));
  call.require_off("rms_scaling");
  return with_affine(call,
                     with_affine(call, standardize(x, axes, call.real("epsilon", kUsualEpsilon)),
                                 axes, 1, "gamma", "Mul"),
                     axes, 2, "beta", "Add");
}

Outputs rms_norm_operation(Called call) {
  const Expr x = call.floats();
  const Expr y = rms_normalize(x, sorted_axes(x, call.integers("axis", {-1})),
                               call.real("epsilon", kUsualEpsilon));
  const Expr scale = call.optional(1, "scale", x.dtype());
  return scale.is_given() ? y * scale : y;
}

/// On [batch, steps, heads, size].
Outputs attention_operation(Called call) {
  call.setting("flash_attention");
  const Expr queries = move_axis(call.floats(), 1, 2);
  const auto shared = [&](size_t place, const char* name) {
    return repeat_heads(move_axis(call.floats(place, name), 1, 2), queries.fixed_size(1));
  };
  const Expr keys = shared(1, "key");
  const Expr scale = call.optional(5, "scale", queries.dtype());
  Expr scores = matmul(queries, swap_last_axes(keys)) *
                (scale.is_given() ? scale : queries.like(1 / std::sqrt(queries.fixed_size(3))));
  if (const Expr bias = call.optional(3, "bias", queries.dtype()); bias.is_given()) {
    scores = scores + bias;
  }
  if (const Expr mask = call.optional(4, "mask", DType::Bool); mask.is_given()) {
    scores = where(mask, scores, far_below_zero(scores.dtype()));
  }
  if (call.flag("is_causal")) {
    scores = where(unsqueeze(positions(queries, 2), {1}) >= positions(keys, 2), scores,
                   far_below_zero(scores.dtype()));
  }
  return move_axis(matmul(softmax(scores), shared(2, "value")), 2, 1);
}

}  // namespace

Rules layer_operations() {
  return {
      adaptive_pool_operation("ops.AdaptiveAveragePool", false),
      adaptive_pool_operation("ops.AdaptiveMaxPool", true),
      pool_operation("ops.AveragePool tf.compat.v1.nn.avg_pool tf.nn.avg_pool tf.nn.avg_pool1d "
                     "tf.nn.avg_pool2d tf.nn.avg_pool3d",
                     "AveragePool"),
      pool_operation("ops.MaxPool tf.compat.v1.nn.max_pool tf.nn.max_pool tf.nn.max_pool1d "
                     "tf.nn.max_pool2d tf.nn.max_pool3d",
                     "MaxPool"),
      operation("ops.Conv tf.compat.v1.nn.conv1d tf.compat.v1.nn.conv2d tf.nn.conv1d tf.nn.conv2d "
                "tf.nn.atrous_conv2d tf.nn.conv3d tf.nn.convolution",
                [](Called call) {
                  call.setting("use_cudnn_on_gpu");
                  return convolve(call, call.floats(1, "kernel filters filter"), false);
                }),
      operation("ops.DepthwiseConv tf.compat.v1.nn.depthwise_conv2d tf.nn.depthwise_conv2d",
                [](Called call) { return convolve(call, call.floats(1, "kernel filter"), true); }),
      operation("ops.ConvTranspose", transposed_convolution),
      operation("tf.nn.atrous_conv2d_transpose tf.nn.conv1d_transpose tf.nn.conv2d_transpose "
                "tf.nn.conv3d_transpose tf.nn.conv_transpose",
                transposed_to_shape),
      operation("tf.compat.v1.nn.pool tf.nn.pool", pool_of_any_kind),
      operation("ops.SeparableConv tf.compat.v1.nn.separable_conv2d tf.nn.separable_conv2d",
                separable_convolution),
      operation("tf.nn.batch_normalization", tensorflow_batch_norm),
      operation("ops.BatchNorm", batch_norm),
      operation("ops.DotProductAttention", attention_operation),
      operation("ops.LayerNorm", layer_norm_operation),
      operation("ops.RMSNorm", rms_norm_operation),
  };
}

}  // namespace graftwork::keras
