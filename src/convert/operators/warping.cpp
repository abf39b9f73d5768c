#include "convert/indexing.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

Expr truncated(const Expr& x) { return op("Sign", {x}) * op("Floor", {op("Abs", {x})}); }

/// Brings a coordinate into an axis of that length, as TensorFlow's fill modes do.
Expr brought_inside(const Expr& at, const Expr& length, const std::string& mode) {
  if (mode == "CONSTANT") {
    return at;
  }
  Expr moved = at;
  if (mode == "REFLECT") {
    const Expr rest = at - 2 * length * truncated(at / (2 * length));
    moved = where(at < 0, where(rest < -length, rest + 2 * length, -rest - 1),
                  where(rest >= length, 2 * length - rest - 1, rest));
  } else if (mode == "WRAP") {
    const Expr turns = truncated(at / maximum(length - 1, 1));
    moved =
        where(at < 0, at + length * (1 - turns), where(at > length - 1, at - length * turns, at));
  } else if (mode != "NEAREST") {
    throw unsupported("has the fill mode " + mode);
  }
  return maximum(minimum(moved, length - 1), 0);
}

Results sample_projection(const Call& call) {
  const auto as_float = [](const Expr& x) { return cast(x, DType::Float32); };
  const Expr images = as_float(with_shape(call[0], {-1, -1, -1, -1}));
  const Expr filler = call.inputs.size() > 3 ? call[3] : images.like(0);
  const Expr height = as_float(size_of(images, 1));
  const Expr width = as_float(size_of(images, 2));
  const Expr column = as_float(iota(take(as_int64(call[2]), 1)));
  const Expr row = unsqueeze(as_float(iota(take(as_int64(call[2]), 0))), {1});
  const Expr transforms = expand(call[1], concat({size_of(images, 0), images.ints({8})}));
  const auto term = [&](int64_t index) { return unsqueeze(take(transforms, index, 1), {1, 2}); };
  const Expr depth = term(6) * column + term(7) * row + 1;
  const auto source = [&](int64_t first, const Expr& length) {
    return brought_inside((term(first) * column + term(first + 1) * row + term(first + 2)) /
                              where(equal(depth, 0), 1, depth),
                          length, call.text("fill_mode", "CONSTANT"));
  };
  const auto pixel = [&](const Expr& y, const Expr& x) {
    const Expr is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width) & !equal(depth, 0);
    const auto index = [&](const Expr& at) {
      return unsqueeze(as_int64(where(is_inside, at, 0)), {-1});
    };
    return where(unsqueeze(is_inside, {-1}),
                 op("GatherND", {images, concat({index(y), index(x)}, -1)}, {{"batch_dims", 1}}),
                 filler);
  };
  const Expr x = source(0, width);
  const Expr y = source(3, height);
  if (call.text("interpolation") == "NEAREST") {
    const auto nearest = [](const Expr& at) {
      return op("Sign", {at}) * round_half_up(op("Abs", {at}));
    };
    return pixel(nearest(y), nearest(x));
  }
  const auto between = [](const Expr& at, const std::function<Expr(const Expr&)>& value) {
    const Expr low = op("Floor", {at});
    return unsqueeze(low + 1 - at, {-1}) * value(low) + unsqueeze(at - low, {-1}) * value(low + 1);
  };
  return between(y, [&](const Expr& line) {
    return between(x, [&](const Expr& place) { return pixel(line, place); });
  });
}

}  // namespace

Family warping() {
  return {"Warping",
          {{"ImageProjectiveTransformV2", sample_projection},
           {"ImageProjectiveTransformV3", sample_projection}}};
}

}  // namespace graftwork::convert
