#include "convert/keras/images.h"

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"

namespace graftwork::keras {
namespace {

Expr resized_as_asked(Called call, const Expr& images) {
  if (call.text("fill_mode", "constant") != "constant" || call.flag("preserve_aspect_ratio")) {
    throw unsupported("it has a fill_mode other than constant, or preserves the aspect ratio");
  }
  return resize_images(images, call.sizes("size"),
                       {call.text("interpolation method", "bilinear"), call.flag("antialias"),
                        call.flag("crop_to_aspect_ratio"), call.flag("pad_to_aspect_ratio"),
                        call.real("fill_value", 0)});
}

Expr in_grey(Called /*call*/, const Expr& images) {
  const Expr shares = images.builder().constant(
      Tensor::from_numbers(DType::Float32, {3, 1}, std::vector{0.2989, 0.587, 0.114}));
  require_float(images);
  return images.size(3) == 1 ? images : matmul(images, shares);
}

Expr patches_of(Called call, const Expr& images) {
  const auto of_four = [&](std::string_view names, const Integers& usual) {
    Integers sizes = call.integers(names, usual);
    sizes = sizes.size() == 1 ? Integers(2, sizes[0]) : sizes;
    return sizes.size() == 2 ? Integers{1, sizes[0], sizes[1], 1} : sizes;
  };
  const Integers sizes = of_four("size sizes", {});
  return tensorflow(
      "ExtractImagePatches", {images},
      {{"ksizes", sizes},
       {"strides", of_four("strides", sizes)},
       {"rates", of_four("dilation_rate rates", {1})},
       {"padding", lower_case(call.text("padding", "valid")) == "same" ? "SAME" : "VALID"}});
}

/// The amounts before and after. Any two of them and the target give the third.
Exprs margins_of(Called call, const Expr& images, const std::string& kind) {
  Exprs before;
  Exprs after;
  for (const auto& [start, end, target] : {std::array{"top_", "bottom_", "target_height"},
                                           std::array{"left_", "right_", "target_width"}}) {
    const Expr change =
        images.scalar(call.integer(target, 0)) - size_of(images, std::ssize(before) + 1);
    const auto amount = [&](const std::string& own, const std::string& other) {
      return call.has(own + kind) ? images.ints({call.integer(own + kind)})
                                  : (kind == "padding" ? change : -change) -
                                        images.scalar(call.integer(other + kind));
    };
    before.push_back(amount(start, end));
    after.push_back(amount(end, start));
  }
  return {concat(before), concat(after)};
}

/// From [batch, channels, height, width] to a column for each patch.
Outputs unfolded(Called call) {
  const Integers size = call.pair("kernel_size");
  const auto of_four = [](const Integers& pair) { return Integers{1, pair[0], pair[1], 1}; };
  const Expr margins = call.tensor().ints(call.pair("padding", {0}));
  const Expr images = pad_images(move_axis(call.tensor(), 1, -1), margins, margins);
  const Expr patches = tensorflow("ExtractImagePatches", {images},
                                  {{"ksizes", of_four(size)},
                                   {"strides", of_four(call.pair("stride", {1}))},
                                   {"rates", of_four(call.pair("dilation", {1}))},
                                   {"padding", "VALID"}});
  const Expr apart = reshape(
      patches,
      concat({size_of(images, 0), images.ints({-1, size[0] * size[1]}), size_of(images, 3)}));
  return convert::merge_axes(transpose(apart, {0, 3, 2, 1}), 1, 3);
}

Outputs folded(Called call) {
  const Expr columns = call.floats();
  const Integers margins = call.pair("padding", {0});
  return op(
      "Col2Im",
      {columns, columns.ints(call.pair("output_size")), columns.ints(call.pair("kernel_size"))},
      {{"dilations", call.pair("dilation", {1})},
       {"strides", call.pair("stride", {1})},
       {"pads", Integers{margins[0], margins[1], margins[0], margins[1]}}});
}

Expr standardized(Called /*call*/, const Expr& images) {
  const Expr gaps = as_floats(images) - reduce("ReduceMean", as_floats(images), {1, 2, 3}, true);
  const Expr count = cast(reduce("ReduceProd", sizes_of(images, 1), {0}), gaps.dtype());
  return gaps /
         op("Sqrt", {maximum(reduce("ReduceMean", gaps * gaps, {1, 2, 3}, true), 1 / count)});
}

Expr offsets_of(Called call) {
  return concat({as_vector(call.sizes("offset_height")), as_vector(call.sizes("offset_width"))});
}
Expr target_of(Called call) {
  return concat({as_vector(call.sizes("target_height")), as_vector(call.sizes("target_width"))});
}

Expr cropped_or_padded(Called call, const Expr& images) {
  const Expr excess = sizes_of(images, 1, 3) - target_of(call);
  const Expr lack = maximum(-excess, 0);
  return crop_images(pad_images(images, lack / 2, lack - lack / 2), maximum(excess, 0) / 2,
                     target_of(call));
}

Expr central_part(Called call, const Expr& images) {
  const Expr sizes = cast(sizes_of(images, 1, 3), DType::Float64);
  const Expr corner = as_int64((sizes - sizes * call.real("central_fraction")) / 2);
  return crop_images(images, corner, sizes_of(images, 1, 3) - corner * 2);
}

/// Floats go from 0 to 1, and integers up to their largest value.
Outputs in_another_type(Called call) {
  const Expr x = call.tensor();
  const DType dtype = call.dtype("dtype", x.dtype());
  call.flag("saturate");  // Without it, the result of a value out of range is not defined.
  if (x.dtype() == dtype || (x.is_float() && !is_integer(dtype))) {
    return converted(x, dtype);
  }
  if (!x.is_float() && is_integer(dtype)) {
    throw unsupported("it converts one integer type to another");
  }
  return x.is_float() ? cast(clip(x * (largest_value(dtype) + 0.5), 0, largest_value(dtype)), dtype)
                      : converted(x, dtype) * (1 / largest_value(x.dtype()));
}

Expr resized_with_padding(Called call, const Expr& images) {
  const Expr target = to_float(target_of(call));
  const Expr old = to_float(sizes_of(images, 1, 3));
  const Expr exact = old / reduce("ReduceMax", old / target, {0});
  const Expr size = as_int64(exact);
  const Expr before = as_int64(maximum((target - exact) / 2, 0));
  return pad_images(
      resize_images(images, size, {call.text("method", "bilinear"), call.flag("antialias")}),
      before, target_of(call) - size - before);
}

/// `rows` has three numbers for each channel of the input.
Rule color_space(std::string_view classes, const std::array<double, 9>& rows) {
  return operation(classes, [=](Called call) {
    const Expr x = call.floats();
    return matmul(x, x.builder().constant(Tensor::from_numbers(x.dtype(), {3, 3}, rows)));
  });
}

}  // namespace

Rule image_operation(std::string_view classes, Expr (*build)(Called, const Expr&)) {
  return operation(classes, [=](Called call) {
    return on_images(call.tensor(), call.has_channels_first(),
                     [&](const Expr& images) { return build(call, images); });
  });
}

Rules image_operations() {
  return {
      color_space("tf.image.rgb_to_yiq", {0.299, 0.59590059, 0.2115, 0.587, -0.27455667,
                                          -0.52273617, 0.114, -0.32134392, 0.31119955}),
      color_space("tf.image.rgb_to_yuv", {0.299, -0.14714119, 0.61497538, 0.587, -0.28886916,
                                          -0.51496512, 0.114, 0.43601035, -0.10001026}),
      color_space("tf.image.yiq_to_rgb", {1, 1, 1, 0.95598634, -0.27201283, -1.10674021, 0.6208248,
                                          -0.64720424, 1.70423049}),
      color_space("tf.image.yuv_to_rgb",
                  {1, 1, 1, 0, -0.394642334, 2.03206185, 1.13988303, -0.58062185, 0}),
      image_operation("tf.image.adjust_gamma",
                      [](Called call, const Expr& images) {
                        require_float(images);
                        return power(images, call.real("gamma", 1)) * call.real("gain", 1);
                      }),
      image_operation("tf.image.resize_with_pad", resized_with_padding),
      image_operation("ops.CropImages",
                      [](Called call, const Expr& images) {
                        const Exprs margins = margins_of(call, images, "cropping");
                        return crop_images(images, margins[0],
                                           sizes_of(images, 1, 3) - margins[0] - margins[1]);
                      }),
      image_operation("ops.ExtractPatches tf.image.extract_patches", patches_of),
      image_operation(
          "ops.HSVToRGB tf.image.hsv_to_rgb",
          [](Called /*call*/, const Expr& images) { return tensorflow("HSVToRGB", {images}); }),
      image_operation("ops.PadImages",
                      [](Called call, const Expr& images) {
                        const Exprs margins = margins_of(call, images, "padding");
                        return pad_images(images, margins[0], margins[1]);
                      }),
      image_operation("ops.RGBToGrayscale tf.image.rgb_to_grayscale", in_grey),
      image_operation(
          "ops.RGBToHSV tf.image.rgb_to_hsv",
          [](Called /*call*/, const Expr& images) { return tensorflow("RGBToHSV", {images}); }),
      image_operation("ops.Resize tf.image.resize", resized_as_asked),
      image_operation("tf.image.flip_left_right",
                      [](Called /*call*/, const Expr& images) { return flip(images, {2}); }),
      image_operation("tf.image.flip_up_down",
                      [](Called /*call*/, const Expr& images) { return flip(images, {1}); }),
      image_operation("tf.image.adjust_brightness",
                      [](Called call, const Expr& images) {
                        require_float(images);
                        return images + call.floats(1, "delta");
                      }),
      image_operation("tf.image.central_crop", central_part),
      image_operation("tf.image.crop_to_bounding_box",
                      [](Called call, const Expr& images) {
                        return crop_images(images, offsets_of(call), target_of(call));
                      }),
      image_operation(
          "tf.image.grayscale_to_rgb",
          [](Called /*call*/, const Expr& images) { return concat({images, images, images}, 3); }),
      image_operation("tf.image.pad_to_bounding_box",
                      [](Called call, const Expr& images) {
                        return pad_images(
                            images, offsets_of(call),
                            target_of(call) - offsets_of(call) - sizes_of(images, 1, 3));
                      }),
      image_operation("tf.image.per_image_standardization", standardized),
      image_operation("tf.image.resize_with_crop_or_pad", cropped_or_padded),
      image_operation("tf.image.rot90",
                      [](Called call, const Expr& images) {
                        return quarter_turned(images, call.integer("k", 1), {1, 2});
                      }),
      image_operation(
          "tf.image.transpose",
          [](Called /*call*/, const Expr& images) { return transpose(images, {0, 2, 1, 3}); }),
      operation("ops.Fold", folded),
      operation("ops.Unfold", unfolded),
      operation("tf.image.convert_image_dtype", in_another_type),
  };
}

}  // namespace graftwork::keras
