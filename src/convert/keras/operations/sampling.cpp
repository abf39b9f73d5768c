// Operations that read a tensor at computed places, or put patches back.

#include <absl/strings/ascii.h>

#include "convert/indexing.h"
#include "convert/keras/images.h"
#include "convert/keras/operations/operation.h"

namespace graftwork::keras {
namespace {

Expr mirrored(const Expr& index, const Expr& size) {
  return op("Abs", {op("Mod", {index + size - 1, maximum(2 * (size - 1), 1)}) - (size - 1)}) *
         minimum(size - 1, 1);
}

Expr index_inside(const Expr& index, const Expr& size, const std::string& mode) {
  if (mode == "mirror") {
    return mirrored(index, size);
  }
  if (mode == "reflect") {
    return (mirrored(2 * index + 1, 2 * size + 1) - 1) / 2;
  }
  return mode == "wrap" ? op("Mod", {index, size}) : maximum(minimum(index, size - 1), 0);
}

Outputs at_coordinates(Called call) {
  const Expr x = call.floats();
  const Expr coordinates = call.floats(1, "coordinates");
  const std::string mode = call.text("fill_mode", "constant");
  const double filler = call.real("fill_value", 0);
  const bool is_linear = call.integer("order") == 1;
  // `chosen` has the indices on the axes so far.
  const std::function<Expr(const Exprs&)> sample = [&](const Exprs& chosen) {
    const auto axis = std::ssize(chosen);
    if (axis == x.rank()) {
      Exprs indices;
      Expr is_inside = cast(x.like(1), DType::Bool);
      for (const Expr& index : chosen) {
        const Expr inside = index_inside(index, size_of(x, std::ssize(indices)), mode);
        is_inside = is_inside & equal(inside, index);
        indices.push_back(unsqueeze(inside, {-1}));
      }
      const Expr values = op("GatherND", {x, concat(indices, -1)});
      return mode == "constant" ? where(is_inside, values, filler) : values;
    }
    const auto at = [&](const Expr& place) {
      Exprs more = chosen;
      more.push_back(as_int64(place));
      return sample(more);
    };
    const Expr place = take(coordinates, axis);
    const Expr low = op(is_linear ? "Floor" : "Round", {place});
    return is_linear ? (low + 1 - place) * at(low) + (place - low) * at(low + 1) : at(low);
  };
  if (x.rank() > 6) {
    throw unsupported("it has more than 6 axes");
  }
  return call.tensor().is_float() ? sample({})
                                  : cast(op("Round", {sample({})}), call.tensor().dtype());
}

/// The eight numbers of the projection that takes each of four points `from` to its place in `to`.
Expr homography(const Expr& from, const Expr& to) {
  const Expr one = expand(from.like(1), shape_of(slice(from, -1, 0, 1)));
  const Expr point = concat({from, one}, -1);
  const Expr nothing = point * 0;
  const Expr across = concat({point, nothing, -slice(to, -1, 0, 1) * from}, -1);
  const Expr down = concat({nothing, point, -slice(to, -1, 1, 2) * from}, -1);
  return tensorflow("MatrixSolve",
                    {reshape(concat({across, down}, -1), {-1, 8, 8}), reshape(to, {-1, 8, 1})});
}

Expr projected(Called call, const Expr& images, const Expr& transforms) {
  const auto upper = [&](const char* name, const char* usual) {
    return Attribute(name, absl::AsciiStrToUpper(call.text(name, usual)));
  };
  return cast(tensorflow("ImageProjectiveTransformV3",
                         {images, reshape(transforms, {-1, 8}), sizes_of(images, 1, 3),
                          transforms.like(call.real("fill_value", 0))},
                         {upper("interpolation", "bilinear"), upper("fill_mode", "constant")}),
              images.dtype());
}

Outputs scaled_and_translated(Called call) {
  Expr x = call.tensor();
  require_float(x);
  const std::string method = call.text("method");
  const std::string other = method.ends_with("cubic") ? "keyscubic" : "triangle";
  const std::string kernel = method.starts_with("lanczos") ? method : other;
  const Expr sizes = call.optional(1, "output_shape", DType::Int64);
  for (int64_t index = 0; const int64_t given : call.integers("spatial_dims")) {
    const int64_t axis = x.axis(given);
    const auto for_rows = [&](size_t place, const char* name, double for_columns) {
      return concat(
          {slice(call.floats(place, name), 0, index, index + 1), as_vector(x.like(for_columns))});
    };
    const Expr length = slice(sizes, 0, axis, axis + 1);
    const Expr lines = move_axis(x, axis, -1);
    const Expr sampled = tensorflow(
        "ScaleAndTranslate",
        {unsqueeze(convert::merge_axes(lines, 0, x.rank() - 1), {2, 3}),
         concat({length, x.ints({1})}), for_rows(2, "scale", 1), for_rows(3, "translation", 0)},
        {{"kernel_type", kernel}, {"antialias", call.flag("antialias", true) ? 1 : 0}});
    x = move_axis(reshape(sampled, concat({sizes_of(lines, 0, x.rank() - 1), length})), -1, axis);
    ++index;
  }
  return x;
}

Expr reconstructed(Called call, const Expr& patches) {
  const Integers size = call.integers("size");
  const Integers strides = call.integers("strides", size);
  if (size.size() != 2 || strides.size() != 2) {
    throw bad_setting("size", call.setting("size"));
  }
  const Expr covered = (sizes_of(patches, 1, 3) - 1) * patches.ints(strides) + patches.ints(size);
  const auto summed = [&](const Expr& values) {
    const Expr apart =
        reshape(convert::merge_axes(values, 1, 3), {0, 0, size[0] * size[1], -1}, Zero::KeepsSize);
    return move_axis(
        op("Col2Im",
           {convert::merge_axes(transpose(apart, {0, 3, 2, 1}), 1, 3), covered, patches.ints(size)},
           {{"strides", strides}}),
        1, -1);
  };
  Expr images = summed(to_float(patches));
  if (call.text("reduction", "mean") == "mean" && strides != size) {
    images = images / maximum(summed(expand(images.like(1), shape_of(patches))), 1);
  }
  const Expr wanted = call.has("output_size") ? call.sizes("output_size") : covered;
  images = pad_images(images, patches.ints({0, 0}), maximum(wanted - covered, 0));
  const Expr corner = call.text("padding", "valid") == "same" ? maximum(covered - wanted, 0) / 2
                                                              : patches.ints({0, 0});
  return cast(crop_images(images, corner, wanted), patches.dtype());
}

}  // namespace

Rules sampling_operations() {
  return {
      image_operation("ops.AffineTransform",
                      [](Called call, const Expr& images) {
                        return projected(call, images, call.floats(1, "transform"));
                      }),
      image_operation("ops.PerspectiveTransform",
                      [](Called call, const Expr& images) {
                        return projected(
                            call, images,
                            homography(call.optional(2, "end_points", DType::Float32),
                                       call.optional(1, "start_points", DType::Float32)));
                      }),
      image_operation("ops.ReconstructPatches", reconstructed),
      operation("ops.MapCoordinates", at_coordinates),
      operation("ops.ScaleAndTranslate", scaled_and_translated),
  };
}

}  // namespace graftwork::keras
