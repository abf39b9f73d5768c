#include <algorithm>

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "convert/rules.h"
#include "internal/base/text.h"

namespace graftwork::keras {
namespace {

constexpr int64_t kMostParts = 1 << 16;

Outputs transposed_as_asked(Called call) {
  const Expr x = call.tensor();
  call.flag("conjugate");
  Integers reversed = axes_between(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, from_the_front(x, call.integers("axes perm", reversed)));
}

Outputs moved_axes(Called call) {
  const Expr x = call.tensor();
  const Integers sources = from_the_front(x, call.integers("source"));
  const Integers targets = from_the_front(x, call.integers("destination"));
  Integers rest = axes_between(0, x.rank());
  std::erase_if(rest, [&](int64_t axis) { return std::ranges::count(sources, axis) != 0; });
  Integers order;
  for (size_t next = 0; std::ssize(order) < x.rank();) {
    const auto target = std::ranges::find(targets, std::ssize(order));
    order.push_back(target != targets.end() ? sources.at(target - targets.begin())
                                            : rest.at(next++));
  }
  return transpose(x, order);
}

Outputs squeezed(Called call) {
  const Expr x = call.tensor();
  Integers ones = axes_between(0, x.rank());
  std::erase_if(ones, [&](int64_t axis) { return call.has("axis") || x.fixed_size(axis) != 1; });
  return squeeze(x, call.integers("axis", ones));
}

/// Each part first gets axes of size 1, until it has `rank` of them.
Rule stacking(std::string_view classes, int64_t rank, int64_t axis, int64_t first_new_axis) {
  return operation(classes, [=](Called call) {
    Exprs parts = call.items();
    for (Expr& part : parts) {
      while (part.rank() < rank) {
        part = unsqueeze(part, {part.rank() == 1 ? first_new_axis : -1});
      }
    }
    return concat(parts, std::min(axis, parts.front().rank() - 1));
  });
}

Outputs joined_items(Called call) {
  Exprs parts = call.items(0, "values");
  if (!call.has("axis")) {
    std::ranges::transform(parts, parts.begin(), as_vector);
  }
  return concat(parts, call.integer("axis", 0));
}

Outputs appended(Called call) {
  const Exprs both = call.promoted({"x1", "x2"});
  return call.has("axis") ? concat(both, call.integer("axis"))
                          : concat({as_vector(both[0]), as_vector(both[1])});
}

Outputs unstacked(Called call) {
  const int64_t axis = call.integer("axis", 0);
  Exprs parts;
  for (const int64_t index :
       axes_between(0, std::min(kMostParts, call.has("num") ? call.integer("num")
                                                            : call.tensor().fixed_size(axis)))) {
    parts.push_back(take(call.tensor(), index, axis));
  }
  return parts;
}

/// Keras 3 gives the places to cut at, and TensorFlow the sizes.
Rule splitting(std::string_view classes, int64_t usual_axis) {
  return operation(classes, [=](Called call) -> Outputs {
    const Expr x = call.tensor();
    const int64_t axis = x.axis(call.integer("axis", std::min(usual_axis, x.rank() - 1)));
    constexpr const char* kNames = "indices_or_sections num_or_size_splits";
    Integers cuts = call.integers(kNames);
    if (call.setting(kNames).get<Setting::List>() == nullptr) {
      const int64_t count = std::clamp<int64_t>(call.integer(kNames), 1, kMostParts);
      const int64_t length = x.size(axis).value_or(0);
      Integers sizes(count, length / count);
      std::fill_n(sizes.begin(), length % count, length / count + 1);
      return length == 0 ? split(x, axis, count) : split_sizes(x, axis, sizes);
    }
    if (call.is_from_tensorflow()) {
      return convert::apply_rule_for("SplitV", {x, x.ints(cuts), x.scalar(axis)}, {}, cuts.size());
    }
    cuts.push_back(INT64_MAX);
    Exprs parts;
    for (int64_t start = 0; const int64_t cut : cuts) {
      parts.push_back(slice(x, axis, std::exchange(start, cut), cut));
    }
    return parts;
  });
}

Outputs rolled(Called call) {
  const Expr x = call.flat_without_axis();
  const Integers axes = call.integers("axis", {0});
  const Expr result = tensorflow(
      "Roll", {x, expand(call.sizes("shift"), x.ints({std::ssize(axes)})), x.ints(axes)});
  return call.has("axis") ? result : reshape(result, shape_of(call.tensor()));
}

Outputs tiled(Called call) {
  Expr x = call.tensor();
  const Expr counts = as_vector(call.sizes("repeats multiples"));
  const int64_t extra = counts.fixed_size(0) - x.rank();
  x = unsqueeze(x, axes_between(0, std::max<int64_t>(extra, 0)));
  return op("Tile", {x, extra < 0 ? concat({x.ints(Integers(-extra, 1)), counts}) : counts});
}

Outputs repeated(Called call) {
  const Expr x = call.flat_without_axis();
  const int64_t axis = x.axis(call.integer("axis", 0));
  const Expr counts = as_vector(call.sizes("repeats"));
  if (counts.size(0) == 1) {
    const Expr shape = concat({counts, x.ints(Integers(x.rank() - axis - 1, 1))});
    return convert::merge_axes(expand(unsqueeze(x, {axis + 1}), shape), axis, axis + 2);
  }
  const Expr ends = op("CumSum", {counts, x.scalar(0)});
  return gather(
      x, reduce("ReduceSum", as_int64(unsqueeze(iota(slice(ends, 0, -1)), {1}) >= ends), {1}),
      axis);
}

Outputs padded(Called call) {
  const Expr x = call.tensor();
  const Expr amounts = expand(call.sizes("pad_width paddings"), x.ints({x.rank(), 2}));
  const std::string mode = lower_case(call.text("mode", "constant"));
  const Expr filler = call.optional(1, "constant_values", x.dtype());
  if (mode != "constant" && mode != "reflect" && mode != "symmetric") {
    throw bad_setting("mode", call.setting("mode"));
  }
  return mode != "constant"
             ? tensorflow("MirrorPad", {x, amounts},
                          {{"mode", mode == "reflect" ? "REFLECT" : "SYMMETRIC"}})
             : tensorflow("PadV2", {x, amounts, filler.is_given() ? filler : x.like(0)});
}

Rule moving_depth(std::string_view classes, const char* type) {
  return operation(classes, [=](Called call) {
    const std::string format = call.text("data_format", "NHWC");
    return tensorflow(
        type, {call.tensor()},
        {{"block_size", call.integer("block_size")},
         {"data_format", format == "NHWC" || format == "channels_last" ? "NHWC" : "NCHW"}});
  });
}

}  // namespace

Rules shaping_operations() {
  return {
      operation("ops.Append", appended),
      operation("ops.BroadcastTo tf.broadcast_to",
                [](Called call) { return expand(call.tensor(), as_vector(call.sizes("shape"))); }),
      operation("ops.Concatenate tf.concat", joined_items),
      operation("ops.ExpandDims tf.expand_dims",
                [](Called call) { return unsqueeze(call.tensor(), call.integers("axis")); }),
      operation("ops.Flip tf.reverse",
                [](Called call) {
                  const Expr x = call.tensor();
                  return flip(x,
                              from_the_front(x, call.integers("axis", axes_between(0, x.rank()))));
                }),
      operation("ops.Fliplr", [](Called call) { return flip(call.tensor(), {1}); }),
      operation("ops.Flipud", [](Called call) { return flip(call.tensor(), {0}); }),
      operation("ops.Moveaxis", moved_axes),
      operation("ops.Pad tf.compat.v1.pad tf.pad", padded),
      operation("ops.Ravel", [](Called call) { return as_vector(call.tensor()); }),
      operation("ops.Repeat tf.repeat", repeated),
      operation("ops.Reshape tf.reshape",
                [](Called call) {
                  return reshape(call.tensor(), as_vector(call.sizes("newshape shape")));
                }),
      operation("ops.Roll tf.roll", rolled),
      operation("ops.Rot90",
                [](Called call) {
                  return quarter_turned(call.tensor(), call.integer("k", 1),
                                        call.integers("axes", {0, 1}));
                }),
      operation("ops.Squeeze tf.compat.v1.squeeze tf.squeeze", squeezed),
      operation("ops.Stack tf.stack",
                [](Called call) {
                  return tensorflow("Pack", call.items(), {{"axis", call.integer("axis", 0)}});
                }),
      operation("ops.Swapaxes",
                [](Called call) {
                  return swapped(call.tensor(), call.integer("axis1"), call.integer("axis2"));
                }),
      operation("ops.Tile tf.tile", tiled),
      operation("ops.Transpose tf.compat.v1.transpose tf.transpose", transposed_as_asked),
      operation("ops.Rearrange", rearranged),
      operation("ops.Unstack tf.unstack", unstacked),
      operation("tf.compat.v1.shape tf.shape",
                [](Called call) {
                  return cast(shape_of(call.tensor()), call.dtype("out_type", DType::Int32));
                }),
      operation("tf.compat.v1.size tf.size",
                [](Called call) {
                  return cast(op("Size", {call.tensor()}), call.dtype("out_type", DType::Int32));
                }),
      operation("tf.ensure_shape",
                [](Called call) {
                  call.setting("shape");
                  return call.tensor();
                }),
      moving_depth("ops.DepthToSpace tf.nn.depth_to_space", "DepthToSpace"),
      moving_depth("ops.SpaceToDepth tf.nn.space_to_depth", "SpaceToDepth"),
      splitting("ops.ArraySplit ops.Split ops.Vsplit tf.split", 0),
      splitting("ops.Dsplit", 2),
      splitting("ops.Hsplit", 1),
      stacking("ops.ColumnStack", 2, 1, 1),
      stacking("ops.Dstack", 3, 2, 0),
      stacking("ops.Hstack", 1, 1, 0),
      stacking("ops.Vstack", 1, 0, 0),  // Unlike NumPy, Keras joins vectors end to end.
  };
}

}  // namespace graftwork::keras
