// Operations that compare each pixel with its neighbours.

#include <cmath>

#include "convert/indexing.h"
#include "convert/keras/images.h"
#include "convert/keras/operations/operation.h"

namespace graftwork::keras {
namespace {

/// `kernels` is [height, width, 1, count], and each is applied to every channel.
Expr filtered(const Expr& images, const Expr& kernels, const char* padding) {
  const Expr shape = concat({sizes_of(kernels, 0, 2), size_of(images, 3), size_of(kernels, 3)});
  return tensorflow("DepthwiseConv2dNative", {images, expand(kernels, shape)},
                    {{"strides", Integers(4, 1)}, {"padding", padding}});
}

/// A Gaussian about the middle, whose sum is 1.
Expr bell_curve(int64_t size, const Expr& sigma) {
  const Expr places =
      (to_float(iota(sigma.scalar(size))) - static_cast<double>(size - 1) / 2) / sigma;
  return op("Softmax", {places * places * -0.5});
}

Expr blurred(Called call, const Expr& images) {
  const Integers sizes = call.pair("kernel_size", {3});
  const Expr sigmas = expand(call.floats(Call::kByKeyword, "sigma"), images.ints({2}));
  const auto bell = [&](int64_t axis) { return bell_curve(sizes[axis], take(sigmas, axis)); };
  return filtered(images, unsqueeze(unsqueeze(bell(0), {1}) * bell(1), {2, 3}), "SAME");
}

Outputs sobel_edges(Called call) {
  const Expr images = call.has_channels_first() ? move_axis(call.floats(), 1, -1) : call.floats();
  const Expr kernels = images.builder().constant(Tensor::from_numbers(
      images.dtype(), {3, 3, 1, 2},
      std::vector<double>{-1, -1, -2, 0, -1, 1, 0, -2, 0, 0, 0, 2, 1, -1, 2, 0, 1, 1}));
  const Expr padded =
      op("Pad", {images, images.ints({0, 1, 1, 0, 0, 1, 1, 0})}, {{"mode", "reflect"}});
  const Expr edges =
      reshape(filtered(padded, kernels, "VALID"), concat({shape_of(images), images.ints({2})}));
  return call.has_channels_first() ? move_axis(edges, 3, 1) : edges;
}

/// As [batch, height, width, channels].
Expr batch_of(Called call, size_t place, std::string_view names) {
  const Expr x = call.floats(place, names);
  return convert::merge_axes(call.has_channels_first() ? move_axis(x, -3, -1) : x, 0, x.rank() - 3);
}

/// From [batch, channels] to the mean for each image of the first argument.
Expr mean_of_channels(Called call, const Expr& values) {
  return reshape(reduce("ReduceMean", values, {1}), sizes_of(call.floats(), 0, -3));
}

/// For each image and channel. It compares the structure, and the brightness too if asked.
Expr similarity(Called call, const Expr& x, const Expr& y, bool counts_brightness) {
  const double peak = call.real("max_val", 1);
  const Expr bell =
      bell_curve(call.integer("filter_size", 11), x.like(call.real("filter_sigma", 1.5)));
  const auto local = [&](const Expr& values) {
    return filtered(values, unsqueeze(unsqueeze(bell, {1}) * bell, {2, 3}), "VALID");
  };
  const Expr product = local(x) * local(y) * 2;
  const Expr squares = power(local(x), 2) + power(local(y), 2);
  const double c1 = std::pow(call.real("k1", 0.01) * peak, 2);
  const double c2 = std::pow(call.real("k2", 0.03) * peak, 2);
  const Expr structure = (local(x * y) * 2 - product + c2) / (local(x * x + y * y) - squares + c2);
  return reduce("ReduceMean",
                counts_brightness ? (product + c1) / (squares + c1) * structure : structure,
                {1, 2});
}

Outputs structural_similarity(Called call) {
  return mean_of_channels(
      call, similarity(call, batch_of(call, 0, {}), batch_of(call, 1, "image2 img2"), true));
}

Outputs similarity_at_scales(Called call) {
  const std::vector<double> weights =
      call.has("power_factors")
          ? to_tensor("power_factors", call.setting("power_factors")).leading_numbers(64)
          : std::vector{0.0448, 0.2856, 0.3001, 0.2363, 0.1333};
  Exprs both = {batch_of(call, 0, {}), batch_of(call, 1, "img2")};
  Expr product = both[0].like(1);
  for (const double& weight : weights) {
    const bool is_last = &weight == &weights.back();
    product = product * power(maximum(similarity(call, both[0], both[1], is_last), 0), weight);
    for (Expr& x : std::span(both).first(is_last ? 0 : 2)) {
      const Integers halves = {1, 2, 2, 1};
      x = tensorflow("AvgPool", {x}, {{"ksize", halves}, {"strides", halves}, {"padding", "SAME"}});
    }
  }
  return mean_of_channels(call, product);
}

Expr steps_along(const Expr& images, int64_t axis) {
  return slice(images, axis, 1) - slice(images, axis, 0, -1);
}

Outputs image_gradients(Called call) {
  const Expr x = call.floats();
  return Exprs{pad_images(steps_along(x, 1), x.ints({0, 0}), x.ints({1, 0})),
               pad_images(steps_along(x, 2), x.ints({0, 0}), x.ints({0, 1}))};
}

Outputs total_variation(Called call) {
  const auto along = [&](int64_t axis) {
    return reduce("ReduceL1", steps_along(call.floats(), axis), {-3, -2, -1});
  };
  return along(-3) + along(-2);
}

}  // namespace

Rules filtering_operations() {
  return {
      operation("ops.SSIM tf.image.ssim", structural_similarity),
      operation("tf.image.image_gradients", image_gradients),
      operation("tf.image.total_variation", total_variation),
      image_operation("ops.GaussianBlur", blurred),
      operation("ops.SobelEdges tf.image.sobel_edges", sobel_edges),
      operation("tf.image.ssim_multiscale", similarity_at_scales),
  };
}

}  // namespace graftwork::keras
