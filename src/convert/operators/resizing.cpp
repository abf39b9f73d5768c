#include <limits>
#include <numbers>

#include "convert/indexing.h"
#include "convert/rules.h"

// Where a pixel comes from is worked out in float32 and in TensorFlow's order, since the rounding
// decides which pixel is the nearest.
namespace graftwork::convert {
namespace {

constexpr int64_t kHeight = 1;
constexpr int64_t kWidth = 2;

/// TensorFlow reads its cubic weights from a table with so many steps between two pixels.
constexpr double kCubicSteps = 1024;

Expr as_float(const Expr& x) { return cast(x, DType::Float32); }

Expr images_of(const Call& call) { return with_shape(call[0], Shape(4, -1)); }

Expr clamp(const Expr& places, const Expr& last) { return maximum(minimum(places, last), 0); }

/// A scalar, from a list of a height and a width.
Expr new_size(const Expr& sizes, int64_t axis) {
  const std::optional<int64_t> known = sizes.element(axis - kHeight);
  return known ? sizes.scalar(*known) : as_int64(take(sizes, axis - kHeight));
}

/// How the new pixels of one axis lie over the old ones; all in float32.
struct Grid {
  Expr last;    ///< The index of the last old pixel.
  Expr step;    ///< The width of a new pixel in old ones.
  Expr pixels;  ///< The indices of the new pixels.

  Grid(const Call& call, int64_t axis) {
    if (call.flag("align_corners") && call.flag("half_pixel_centers")) {
      throw Error(ErrorCode::InvalidInput, "has both align_corners and half_pixel_centers");
    }
    const Expr old_count = as_float(as_scalar(size_of(images_of(call), axis)));
    const Expr count = as_float(new_size(call[1], axis));
    last = old_count - 1;
    step = old_count / count;
    if (call.flag("align_corners")) {
      step = where(count > 1, last / maximum(count - 1, 1), step);
    }
    pixels = as_float(iota(new_size(call[1], axis)));
  }
};

Shape resized_shape(const Call& call) {
  Shape shape = partial_shape(images_of(call));
  shape[kHeight] = call[1].element(0).value_or(-1);
  shape[kWidth] = call[1].element(1).value_or(-1);
  return shape;
}

/// How many times larger an axis gets, if that is a fixed and whole number. Otherwise 0.
int64_t whole_factor(const Call& call, int64_t axis) {
  const int64_t before = images_of(call).size(axis).value_or(0);
  const int64_t after = resized_shape(call)[axis];
  return before > 0 && after > 0 && after % before == 0 ? after / before : 0;
}

Expr resize(const Call& call, const Attributes& attributes) {
  const Expr images = images_of(call);
  const Integers factors = {1, 1, whole_factor(call, kHeight), whole_factor(call, kWidth)};
  Exprs inputs = {channels_first(as_float(images), 4), {}};
  if (factors[2] != 0 && factors[3] != 0) {
    inputs.push_back(as_float(images.ints(factors)));
  } else {
    inputs.emplace_back();
    inputs.push_back(
        concat({size_of(images, 0), size_of(images, 3), as_vector(new_size(call[1], kHeight)),
                as_vector(new_size(call[1], kWidth))}));
  }
  return with_shape(channels_last(op("Resize", inputs, attributes), 4), resized_shape(call));
}

Results resize_bilinear(const Call& call) {
  const char* const unaligned = call.flag("half_pixel_centers") ? "half_pixel" : "asymmetric";
  const char* const coordinates = call.flag("align_corners") ? "align_corners" : unaligned;
  return resize(call, {{"mode", "linear"}, {"coordinate_transformation_mode", coordinates}});
}

Expr nearest_sources(const Call& call, int64_t axis) {
  const Grid grid(call, axis);
  const Expr places =
      (call.flag("half_pixel_centers") ? grid.pixels + 0.5 : grid.pixels) * grid.step;
  return as_int64(minimum(call.flag("align_corners") ? round_half_up(places) : places, grid.last));
}

bool only_repeats(const Expr& sources, int64_t factor) {
  if (factor == 0 || !sources.constant()) {
    return false;
  }
  Integers repeated = axes_between(0, sources.fixed_size(0));
  for (int64_t& source : repeated) {
    source /= factor;
  }
  return sources.integers() == repeated;
}

/// ONNX Runtime divides where TensorFlow multiplies, so in general it would pick other pixels.
Results resize_nearest(const Call& call) {
  const Expr rows = nearest_sources(call, kHeight);
  const Expr columns = nearest_sources(call, kWidth);
  if (call[0].dtype() == DType::Float32 && only_repeats(rows, whole_factor(call, kHeight)) &&
      only_repeats(columns, whole_factor(call, kWidth))) {
    return resize(call,
                  {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  }
  return with_shape(gather(gather(images_of(call), rows, kHeight), columns, kWidth),
                    resized_shape(call));
}

/// A row for each new pixel: the old pixels that it is made of, and their shares.
struct Taps {
  Expr sources;
  Expr weights;
};

Taps cubic_taps(const Call& call, const Grid& grid) {
  const bool has_half_pixels = call.flag("half_pixel_centers");
  const Expr pixels = unsqueeze(grid.pixels, {1});
  const Expr places = has_half_pixels ? (pixels + 0.5) * grid.step - 0.5 : pixels * grid.step;
  const Expr before = op("Floor", {places});
  const Expr fraction = op("Round", {(places - before) * kCubicSteps}) / kCubicSteps;
  const Expr offsets = as_float(places.ints({-1, 0, 1, 2}));
  const Expr distance = op("Abs", {offsets - fraction});
  const double slope = has_half_pixels ? -0.5 : -0.75;
  const Expr inner = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
  const Expr outer = (((distance - 5) * distance + 8) * distance - 4) * slope;
  const Expr weights = where(distance <= 1, inner, outer);
  const Expr sources = clamp(before + offsets, grid.last);
  if (!has_half_pixels) {
    return {sources, weights};
  }
  // Here the edge is not repeated: the pixels inside share the weight of those outside.
  const Expr inside = where(equal(sources, before + offsets), weights, 0);
  return {sources, inside / reduce("ReduceSum", inside, {1}, true)};
}

Taps area_taps(const Call& /*call*/, const Grid& grid) {
  const Expr pixels = unsqueeze(grid.pixels, {1});
  const Expr start = pixels * grid.step;
  const Expr end = (pixels + 1) * grid.step;
  const Expr sources = op("Floor", {start}) + as_float(iota(op("Ceil", {grid.step}) + 1));
  const Expr overlaps = maximum(minimum(sources + 1, end) - maximum(sources, start), 0);
  // A spare tap stays within the area, so that a NaN beside it does not spread.
  return {clamp(sources, minimum(op("Ceil", {end}) - 1, grid.last)), overlaps / grid.step};
}

Rule resampling(Taps (*find_taps)(const Call&, const Grid&)) {
  return [find_taps](const Call& call) {
    Expr images = as_float(images_of(call));
    for (const int64_t axis : {kHeight, kWidth}) {
      const Taps taps = find_taps(call, Grid(call, axis));
      const Expr weights = unsqueeze(taps.weights, axes_between(2, 5 - axis));
      images = reduce("ReduceSum", gather(images, taps.sources, axis) * weights, {axis + 1});
    }
    return with_shape(images, resized_shape(call));
  };
}

/// Where the crops sample one axis, in shapes that broadcast to boxes x height x width.
struct Samples {
  Expr places;  ///< Within the image.
  Expr are_inside;

  Samples(const Call& call, int64_t axis) {
    const Expr last = as_float(as_scalar(size_of(images_of(call), axis))) - 1;
    const Expr start = slice(call[1], 1, axis - 1, axis);
    const Expr end = slice(call[1], 1, axis + 1, axis + 2);
    const Expr count = new_size(call[3], axis);
    const Expr step = (end - start) * last / as_float(maximum(count - 1, 1));
    const Expr spread = start * last + as_float(iota(count)) * step;
    const Expr wanted = unsqueeze(where(count > 1, spread, (start + end) * 0.5 * last),
                                  {axis == kHeight ? kWidth : kHeight});
    are_inside = (wanted >= 0) & (wanted <= last);
    places = where(are_inside, wanted, 0);
  }
};

Expr blend(const Expr& places, const std::function<Expr(const Expr&)>& read) {
  const Expr before = op("Floor", {places});
  const Expr first = read(before);
  return first + (read(op("Ceil", {places})) - first) * unsqueeze(places - before, {3});
}

Results crop_and_resize(const Call& call) {
  const Expr images = images_of(call);
  const Samples rows(call, kHeight);
  const Samples columns(call, kWidth);
  const Expr pixels = merge_axes(images, 0, 3);
  const Expr first_rows = unsqueeze(as_int64(call[2]), {1, 2}) * size_of(images, kHeight);
  const auto read = [&](const Expr& row, const Expr& column) {
    const Expr row_starts = (first_rows + as_int64(row)) * size_of(images, kWidth);
    return as_float(gather(pixels, row_starts + as_int64(column)));
  };
  const auto read_across = [&](const Expr& row) {
    return blend(columns.places, [&](const Expr& column) { return read(row, column); });
  };
  const Expr crops = call.text("method") == "nearest"
                         ? read(round_half_up(rows.places), round_half_up(columns.places))
                         : blend(rows.places, read_across);
  return where(unsqueeze(rows.are_inside & columns.are_inside, {3}), crops,
               call.number("extrapolation_value", 0));
}

/// A sampling kernel's value at a distance that is not negative.
Expr kernel_at(const std::string& kind, const Expr& x) {
  if (kind == "lanczos1" || kind == "lanczos3" || kind == "lanczos5") {
    const double radius = kind.back() - '0';
    const Expr angle = x * std::numbers::pi;
    const Expr wave = op("Sin", {angle}) * op("Sin", {angle / radius}) * radius / (angle * angle);
    return where(x > radius, 0, where(x <= 1e-3, 1, wave));
  }
  if (kind == "keyscubic") {
    return where(x >= 2, 0,
                 where(x >= 1, ((x * -0.5 + 2.5) * x - 4) * x + 2, (x * 1.5 - 2.5) * x * x + 1));
  }
  if (kind == "mitchellcubic") {
    return where(x >= 2, 0,
                 where(x >= 1, ((x * (-7.0 / 18) + 2) * x - 10.0 / 3) * x + 16.0 / 9,
                       (x * (7.0 / 6) - 2) * x * x + 8.0 / 9));
  }
  if (kind == "gaussian") {
    return where(x >= 1.5, 0, op("Exp", {x * x * -2}));
  }
  if (kind == "box") {
    return (as_float(x < 0.5) + as_float(x <= 0.5)) * 0.5;
  }
  if (kind != "triangle") {
    throw unsupported("has the kernel " + kind);
  }
  return maximum(1 - x, 0);
}

/// [new pixels, old pixels].
Expr sampling_matrix(const Call& call, int64_t axis) {
  const Expr old_count = size_of(images_of(call), axis);
  const Expr step = 1 / take(call[2], axis - kHeight);
  const Expr places = unsqueeze(
      (as_float(iota(new_size(call[1], axis))) + 0.5) * step - step * take(call[3], axis - kHeight),
      {1});
  const Expr distances = op("Abs", {as_float(iota(old_count)) + 0.5 - places});
  const Expr weights =
      kernel_at(call.text("kernel_type", "lanczos3"),
                call.flag("antialias", true) ? distances * (1 / maximum(step, 1)) : distances);
  const Expr sums = reduce("ReduceSum", weights, {1}, true);
  const Expr has_weight = op("Abs", {sums}) >= 1000 * double{std::numeric_limits<float>::min()};
  return where((places >= 0) & (places <= as_float(old_count)) & has_weight, weights / sums, 0);
}

Results scale_and_translate(const Call& call) {
  const Expr planes = channels_first(as_float(images_of(call)), 4);
  const Expr narrow = matmul(planes, swap_last_axes(sampling_matrix(call, kWidth)));
  return with_shape(channels_last(matmul(sampling_matrix(call, kHeight), narrow), 4),
                    resized_shape(call));
}

}  // namespace

Family resizing() {
  return {"Resizing",
          {
              {"CropAndResize", crop_and_resize},
              {"ResizeArea", resampling(area_taps)},
              {"ResizeBicubic", resampling(cubic_taps)},
              {"ResizeBilinear", resize_bilinear},
              {"ResizeNearestNeighbor", resize_nearest},
              {"ScaleAndTranslate", scale_and_translate},
          }};
}

}  // namespace graftwork::convert
