#include "convert/keras/images.h"

#include "convert/control_flow.h"
#include "internal/quant/linear.h"

namespace graftwork::keras {
namespace {

/// The height that the width asks for at the aspect ratio of `size`, and the reverse.
Expr matching_size(const Expr& images, const Expr& size) {
  const Expr turned = concat({size_of(images, 2), size_of(images, 1)});
  return as_int64(to_float(turned * size) / to_float(flip(size, {0})));
}

Expr center_of(const Expr& images, const Expr& size) {
  return crop_images(images, (sizes_of(images, 1, 3) - size) / 2, size);
}

Shape read_size(Settings& settings) {
  return {settings.positive("height"), settings.positive("width")};
}

LayerBuilder on_float_images(Settings& settings, const std::function<Expr(const Expr&)>& build) {
  settings.ignore({"bounding_box_format"});
  const bool is_channels_first = settings.is_channels_first();
  return [=](Call& call) -> Values {
    return {on_images(call.float_input(), is_channels_first, build)};
  };
}

LayerBuilder resizing_layer(Settings& settings) {
  settings.choice("fill_mode", {"constant"});
  settings.ignore({"bounding_box_format"});
  const Shape size = read_size(settings);
  const bool is_channels_first = settings.is_channels_first();
  const Resizing how = {settings.raw("interpolation").text(), settings.flag("antialias"),
                        settings.flag("crop_to_aspect_ratio"), settings.flag("pad_to_aspect_ratio"),
                        settings.real("fill_value", 0)};
  return [=](Call& call) -> Values {
    const Expr x = call.input().data();
    const Expr y = on_images(x, is_channels_first, [&](const Expr& images) {
      return resize_images(images, x.ints(size), how);
    });
    return {call.version() == 3 ? as_pixels(y, x.dtype()) : to_float(y)};
  };
}

/// An image that is too small is resized. Keras 3 tells that only by the sizes that are fixed.
LayerBuilder center_crop(Settings& settings) {
  const Shape size = read_size(settings);
  return on_float_images(settings, [size](const Expr& images) {
    const auto cropped = [&] { return Exprs{center_of(images, images.ints(size))}; };
    const auto resized = [&] {
      return Exprs{resize_images(images, images.ints(size), {.crops = true})};
    };
    if (images.size(1) && images.size(2)) {
      const bool fits = images.size(1) >= size[0] && images.size(2) >= size[1];
      return (fits ? cropped() : resized()).front();
    }
    return convert::make_if(!reduce_any(sizes_of(images, 1, 3) < images.ints(size), {0}, false),
                            cropped, resized)
        .front();
  });
}

/// These change an image only in training.
LayerBuilder augmentation(Settings& settings) {
  settings.ignore_all();
  return [](Call& call) -> Values { return {call.float_input()}; };
}

LayerBuilder random_crop(Settings& settings) {
  if (settings.version() == 3) {
    settings.ignore_all();
    return [](Call& call) -> Values { return {call.input().data()}; };
  }
  const Shape size = read_size(settings);
  return on_float_images(settings, [size](const Expr& images) {
    return resize_images(images, images.ints(size), {.crops = true});
  });
}

std::vector<double> read_value_range(Settings& settings) {
  std::vector<double> range =
      to_tensor("value_range", settings.raw("value_range")).leading_numbers(3);
  if (range.size() != 2) {
    throw bad_setting("value_range", settings.raw("value_range"));
  }
  return range;
}

LayerBuilder adaptive_equalization(Settings& settings) {
  const std::vector<double> range = read_value_range(settings);
  const double clip_limit = settings.real("clip_limit", 4);
  const Shape grid = settings.integers("tile_grid_size", {8, 8});
  if (grid.size() != 2 || std::ranges::min(grid) < 1) {
    throw bad_setting("tile_grid_size", settings.raw("tile_grid_size"));
  }
  return on_float_images(settings, [=](const Expr& x) {
    const double span = range[1] - range[0];
    return range[0] == 0 && span == 255
               ? equalize_tiles(x, grid, clip_limit)
               : equalize_tiles((x - range[0]) / span * 255, grid, clip_limit) / 255 * span +
                     range[0];
  });
}

LayerBuilder auto_contrast(Settings& settings) {
  const std::vector<double> range = read_value_range(settings);
  if (settings.is_channels_first()) {
    throw unsupported("it is supported for channels_last");
  }
  return on_float_images(settings, [range](const Expr& x) {
    const Expr low = reduce("ReduceMin", x, {1, 2}, true);
    const Expr span = reduce("ReduceMax", x, {1, 2}, true) - low;
    return where(span > 0, (x - low) / span * (range[1] - range[0]) + range[0], x);
  });
}

}  // namespace

Expr on_images(const Expr& x, bool is_channels_first,
               const std::function<Expr(const Expr&)>& build) {
  if (x.rank() == 3) {
    return squeeze(on_images(unsqueeze(x, {0}), is_channels_first, build), {0});
  }
  require_rank(x, 4);
  return is_channels_first ? channels_first(build(channels_last(x, 4)), 4) : build(x);
}

Expr pad_images(const Expr& images, const Expr& before, const Expr& after, double filler) {
  const Expr none = images.ints({0});
  return with_shape(
      op("Pad", {images, concat({none, before, none, none, after, none}), images.like(filler)}),
      {images.size(0).value_or(-1), -1, -1, images.size(3).value_or(-1)});
}

Expr crop_images(const Expr& images, const Expr& corner, const Expr& size) {
  return with_shape(op("Slice", {images, corner, corner + size, images.ints({1, 2})}),
                    {images.size(0).value_or(-1), size.element(0).value_or(-1),
                     size.element(1).value_or(-1), images.size(3).value_or(-1)});
}

Expr resize_images(Expr images, const Expr& size, const Resizing& how) {
  const Expr old = sizes_of(images, 1, 3);
  if (how.crops) {
    images = center_of(images, maximum(minimum(old, matching_size(images, size)), 1));
  } else if (how.pads) {
    const Expr margins = (maximum(old, matching_size(images, size)) - old) / 2;
    images = pad_images(images, margins, margins, how.filler);
  }
  std::map<std::string, std::string> plain = {{"nearest", "ResizeNearestNeighbor"},
                                              {"area", "ResizeArea"}};
  if (!how.antialiases) {
    plain.insert({{"bilinear", "ResizeBilinear"}, {"bicubic", "ResizeBicubic"}});
  }
  if (plain.contains(how.method)) {
    return tensorflow(plain.at(how.method), {images, size},
                      {{"half_pixel_centers", how.method != "area" ? 1 : 0}});
  }
  const std::map<std::string, std::string> kernels = {{"bilinear", "triangle"},
                                                      {"bicubic", "keyscubic"}};
  return tensorflow(
      "ScaleAndTranslate",
      {images, size, to_float(size) / to_float(sizes_of(images, 1, 3)),
       to_float(size.ints({0, 0}))},
      {{"kernel_type", kernels.contains(how.method) ? kernels.at(how.method) : how.method},
       {"antialias", how.antialiases ? 1 : 0}});
}

Expr as_pixels(const Expr& x, DType dtype) {
  if (!is_integer(dtype) || !x.is_float()) {
    return x;
  }
  const auto [least, most] = quant::code_range(dtype);
  return cast(clip(op("Round", {x}), least, most), dtype);
}

Rules image_rules() {
  return {
      {{"AutoContrast"}, auto_contrast},
      {{"CenterCrop"}, center_crop},
      {{"ContrastLimitedAdaptiveHistogramEqualization"}, adaptive_equalization},
      {{"Resizing"}, resizing_layer},
      {{"RandomCrop"}, random_crop},
      {{"AugMix",
        "CutMix",
        "Equalization",
        "MaxNumBoundingBoxes",
        "MixUp",
        "Mosaic",
        "RandAugment",
        "RandomBrightness",
        "RandomColorDegeneration",
        "RandomColorJitter",
        "RandomContrast",
        "RandomElasticTransform",
        "RandomErasing",
        "RandomFlip",
        "RandomGaussianBlur",
        "RandomGrayscale",
        "RandomHeight",
        "RandomHue",
        "RandomInvert",
        "RandomPerspective",
        "RandomPosterization",
        "RandomRotation",
        "RandomSaturation",
        "RandomSharpness",
        "RandomShear",
        "RandomTranslation",
        "RandomWidth",
        "RandomZoom",
        "Solarization"},
       augmentation},
  };
}

}  // namespace graftwork::keras
