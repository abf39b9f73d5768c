#include <algorithm>

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "convert/rules.h"
#include "internal/base/text.h"
#include "internal/rewrite/indexing.h"

namespace graftwork::keras {
namespace {

using Given = const Operation&;

constexpr int64_t kMostParts = 1 << 16;

Integers from_the_front(const Expr& x, Integers axes) {
  std::ranges::for_each(axes, [&](int64_t& axis) { axis = x.axis(axis); });
  return axes;
}

/// Without an axis, these operations work on all the elements in a row.
Expr flat_without_axis(Given call) {
  return call.has("axis") ? call.tensor() : as_vector(call.tensor());
}

Outputs transposed_as_asked(Given call) {
  const Expr x = call.tensor();
  call.flag("conjugate");
  Integers reversed = axes_between(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, from_the_front(x, call.integers("axes perm", reversed)));
}

Outputs moved_axes(Given call) {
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

Expr swapped(const Expr& x, int64_t one, int64_t other) {
  Integers order = axes_between(0, x.rank());
  std::swap(order[x.axis(one)], order[x.axis(other)]);
  return transpose(x, order);
}

Outputs rotated(Given call) {
  Expr x = call.tensor();
  const Integers axes = from_the_front(x, call.integers("axes", {0, 1}));
  for (int64_t turns = (call.integer("k", 1) % 4 + 4) % 4; turns > 0; --turns) {
    x = swapped(flip(x, {axes.at(1)}), axes[0], axes[1]);
  }
  return x;
}

Outputs squeezed(Given call) {
  const Expr x = call.tensor();
  Integers ones = axes_between(0, x.rank());
  std::erase_if(ones, [&](int64_t axis) { return call.has("axis") || x.fixed_size(axis) != 1; });
  return squeeze(x, call.integers("axis", ones));
}

class SubscriptReader {
 public:
  SubscriptReader(const Expr& x, const Argument& key) : x_(x), tensors_(key.tensors) {}

  Subscript operator()(const Setting& part) {
    if (part.is_null()) {
      return NewAxis();
    }
    if (part.text() == "...") {
      return Ellipsis();
    }
    if (part.get<Setting::Map>() == nullptr) {
      return index(part);
    }
    if (!part["class_name"].is_null()) {
      throw bad_setting("an index", part);
    }
    const Expr start = index(part["start"]);
    const Expr step = index(part["step"]);  // The tensors are in the order of the keys.
    return Slice{start, index(part["stop"]), step};
  }

 private:
  Expr index(const Setting& part) {
    if (part.get<TensorName>() != nullptr && !tensors_.empty()) {
      return std::exchange(tensors_, tensors_.subspan(1)).front().data();
    }
    return part.is_null() ? Expr() : x_.scalar(to_integer("an index", part));
  }

  Expr x_;
  std::span<const Masked> tensors_;
};

Expr masked(const Expr& x, const Expr& mask, int64_t axis) {
  return op("Compress", {convert::merge_axes(x, axis, axis + mask.rank()), as_vector(mask)},
            {{"axis", axis}});
}

Outputs get_item(Given call) {
  const Expr x = call.tensor();
  const Argument& key = call.argument(1, "key slice_spec");
  if (key.literal.get<TensorName>() != nullptr && key.tensors.at(0).data().dtype() == DType::Bool) {
    return masked(x, key.tensors.front().data(), 0);
  }
  const auto* const list = key.literal.get<Setting::List>();
  SubscriptReader read(x, key);
  std::vector<Subscript> subscripts;
  for (const Setting& part : list != nullptr ? *list : Setting::List{key.literal}) {
    subscripts.push_back(read(part));
  }
  return subscript(x, subscripts);
}

/// Each part first gets axes of size 1, until it has `rank` of them.
Rule stacking(std::string_view classes, int64_t rank, int64_t axis, int64_t first_new_axis) {
  return operation(classes, [=](Given call) {
    Exprs parts = call.items();
    for (Expr& part : parts) {
      while (part.rank() < rank) {
        part = unsqueeze(part, {part.rank() == 1 ? first_new_axis : -1});
      }
    }
    return concat(parts, std::min(axis, parts.front().rank() - 1));
  });
}

Outputs joined_items(Given call) {
  Exprs parts = call.items(0, "values");
  if (!call.has("axis")) {
    std::ranges::transform(parts, parts.begin(), as_vector);
  }
  return concat(parts, call.integer("axis", 0));
}

Outputs appended(Given call) {
  const Exprs both = call.promoted({"x1", "x2"});
  return call.has("axis") ? concat(both, call.integer("axis"))
                          : concat({as_vector(both[0]), as_vector(both[1])});
}

Outputs unstacked(Given call) {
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
  return operation(classes, [=](Given call) -> Outputs {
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

Outputs rolled(Given call) {
  const Expr x = flat_without_axis(call);
  const Integers axes = call.integers("axis", {0});
  const Expr result = tensorflow(
      "Roll", {x, expand(call.sizes("shift"), x.ints({std::ssize(axes)})), x.ints(axes)});
  return call.has("axis") ? result : reshape(result, shape_of(call.tensor()));
}

Outputs tiled(Given call) {
  Expr x = call.tensor();
  const Expr counts = as_vector(call.sizes("repeats multiples"));
  const int64_t extra = counts.fixed_size(0) - x.rank();
  x = unsqueeze(x, axes_between(0, std::max<int64_t>(extra, 0)));
  return op("Tile", {x, extra < 0 ? concat({x.ints(Integers(-extra, 1)), counts}) : counts});
}

Outputs repeated(Given call) {
  const Expr x = flat_without_axis(call);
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

Outputs padded(Given call) {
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

Outputs unravelled(Given call) {
  Expr rest = call.tensor();
  const Integers shape = call.integers("shape");
  Exprs places(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const Expr size = rest.like(static_cast<double>(shape[axis]));
    places[axis] = tensorflow("FloorMod", {rest, size});
    rest = tensorflow("FloorDiv", {rest, size});
  }
  return places;
}

Outputs taken(Given call) {
  const Expr x = call.is_from_tensorflow() ? call.tensor() : flat_without_axis(call);
  const int64_t batch_axes = call.integer("batch_dims", 0);
  return tensorflow(
      "GatherV2",
      {x, as_int64(call.tensor(1, "indices")), x.scalar(call.integer("axis", batch_axes))},
      {{"batch_dims", batch_axes}});
}

Outputs taken_along_axis(Given call) {
  const Expr x = flat_without_axis(call);
  const Expr indices = as_int64(call.tensor(1, "indices"));
  const int64_t axis = x.axis(call.integer("axis", 0));
  const auto like = [&](const Expr& own, const Expr& other) {
    Exprs sizes = each_size_of(other, 0, other.rank());
    sizes.at(axis) = x.ints({1});
    return expand(own, concat(sizes));
  };
  return op("GatherElements", {like(x, indices), like(indices, x)}, {{"axis", axis}});
}

Outputs sliced(Given call) {
  const Expr starts = as_int64(call.tensor(1, "start_indices begin"));
  return tensorflow("Slice", {call.tensor(), starts, call.sizes("shape size")});
}

Outputs with_slice_updated(Given call) {
  const Expr x = call.tensor();
  const Expr updates = cast(call.tensor(2, "updates"), x.dtype());
  const Expr starts = as_int64(call.tensor(1, "start_indices"));
  const Expr amounts = concat({starts, shape_of(x) - starts - shape_of(updates)});
  return where(op("Pad", {expand(x.builder().scalar(1, DType::Bool), shape_of(updates)), amounts}),
               op("Pad", {updates, amounts}), x);
}

Outputs with_scattered(Given call) {
  const std::map<std::string, std::string> types = {
      {"", "Update"}, {"add", "Add"}, {"max", "Max"}, {"min", "Min"}};
  const auto type = types.find(call.text("reduction"));
  if (type == types.end()) {
    throw bad_setting("reduction", call.setting("reduction"));
  }
  const Expr x = call.tensor();
  return tensorflow("TensorScatter" + type->second,
                    {x, call.tensor(1, "indices"), cast(call.tensor(2, "updates"), x.dtype())});
}

Rule filled_like(std::string_view classes, std::optional<double> number) {
  return operation(classes, [=](Given call) {
    const Expr x = call.tensor();
    const Expr value =
        number ? x.builder().scalar(*number, DType::Int32) : call.tensor(1, "fill_value");
    return expand(converted(value, call.dtype("dtype", x.dtype())),
                  x.rank() == 0 ? x.ints({}) : concat(each_size_of(x, 0, x.rank())));
  });
}

Outputs counted_up(Given call) {
  DType given = call.tensor(0, "start").dtype();
  for (const auto& [place, names] : {std::pair{1, "stop limit"}, std::pair{2, "step delta"}}) {
    if (!call.argument(place, names).literal.is_null()) {
      given = wider(given, call.tensor(place, names).dtype());
    }
  }
  const DType dtype = call.dtype("dtype", given);
  const Expr first = converted(call.tensor(0, "start"), dtype);
  const Expr end = call.optional(1, "stop limit", first.dtype());
  const Expr step = call.optional(2, "step delta", first.dtype());
  return tensorflow("Range", {end.is_given() ? first : first.like(0), end.is_given() ? end : first,
                              step.is_given() ? step : first.like(1)});
}

Expr one_hot(Given call) {
  const Expr indices = call.tensor();
  const Expr on = call.optional(Call::kByKeyword, "on_value", DType::Float32);
  const Expr off = call.optional(Call::kByKeyword, "off_value", DType::Float32);
  if (call.flag("sparse")) {
    throw unsupported("it makes a sparse tensor");
  }
  const Expr one = indices.builder().scalar(1, DType::Float32);
  const int64_t axis = call.integer("axis", -1);
  return tensorflow("OneHot",
                    {indices, call.sizes("num_classes depth"), on.is_given() ? on : one,
                     off.is_given() ? off : one.like(0)},
                    {{"axis", axis < -1 ? axis + indices.rank() + 1 : axis}});
}

Expr in_asked_type(Given call, const Expr& marks) {
  const char* const given = call.has("on_value") ? "on_value" : "off_value";
  return converted(
      marks, call.dtype("dtype", call.has(given) ? call.tensor(Call::kByKeyword, given).dtype()
                                                 : DType::Float32));
}

Outputs grids(Given call) {
  Exprs axes = call.all_positional();
  const bool is_cartesian = call.text("indexing", "xy") == "xy" && axes.size() > 1;
  Exprs sizes;
  std::ranges::transform(axes, std::back_inserter(sizes),
                         [](const Expr& x) { return size_of(as_vector(x), 0); });
  for (int64_t index = 0; Expr& x : axes) {
    x = expand(unsqueeze(as_vector(x), axes_between(1, std::ssize(sizes) - index++)),
               concat(sizes));
    x = is_cartesian ? swapped(x, 0, 1) : x;
  }
  return axes;
}

Rule moving_depth(std::string_view classes, const char* type) {
  return operation(classes, [=](Given call) {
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
      operation("ops.Arange tf.range", counted_up),
      operation("ops.BroadcastTo tf.broadcast_to",
                [](Given call) { return expand(call.tensor(), as_vector(call.sizes("shape"))); }),
      operation("ops.Concatenate tf.concat", joined_items),
      operation("ops.ExpandDims tf.expand_dims",
                [](Given call) { return unsqueeze(call.tensor(), call.integers("axis")); }),
      operation("ops.Flip tf.reverse",
                [](Given call) {
                  const Expr x = call.tensor();
                  return flip(x,
                              from_the_front(x, call.integers("axis", axes_between(0, x.rank()))));
                }),
      operation("ops.Fliplr", [](Given call) { return flip(call.tensor(), {1}); }),
      operation("ops.Flipud", [](Given call) { return flip(call.tensor(), {0}); }),
      operation("ops.Full",
                [](Given call) {
                  return expand(converted(call.tensor(), call.dtype("dtype", DType::Float32)),
                                as_vector(call.sizes("shape")));
                }),
      operation("ops.GetItem tf.__operators__.getitem", get_item),
      operation("ops.Meshgrid", grids),
      operation("ops.Moveaxis", moved_axes),
      operation("ops.MultiHot",
                [](Given call) {
                  return in_asked_type(
                      call, reduce("ReduceMax", one_hot(call), {call.tensor().rank() > 1 ? 1 : 0}));
                }),
      operation("ops.OneHot tf.one_hot",
                [](Given call) { return in_asked_type(call, one_hot(call)); }),
      operation("ops.Pad tf.compat.v1.pad tf.pad", padded),
      operation("ops.Ravel", [](Given call) { return as_vector(call.tensor()); }),
      operation("ops.Repeat tf.repeat", repeated),
      operation("ops.Reshape tf.reshape",
                [](Given call) {
                  return reshape(call.tensor(), as_vector(call.sizes("newshape shape")));
                }),
      operation("ops.Roll tf.roll", rolled),
      operation("ops.Rot90", rotated),
      operation("ops.Scatter tf.scatter_nd",
                [](Given call) {
                  return tensorflow("ScatterNd", {call.tensor(), call.tensor(1, "values updates"),
                                                  call.sizes("shape")});
                }),
      operation("ops.ScatterUpdate tf.tensor_scatter_nd_update", with_scattered),
      operation("ops.Slice tf.slice", sliced),
      operation("ops.SliceUpdate", with_slice_updated),
      operation("ops.Squeeze tf.compat.v1.squeeze tf.squeeze", squeezed),
      operation("ops.Stack tf.stack",
                [](Given call) {
                  return tensorflow("Pack", call.items(), {{"axis", call.integer("axis", 0)}});
                }),
      operation("ops.Swapaxes",
                [](Given call) {
                  return swapped(call.tensor(), call.integer("axis1"), call.integer("axis2"));
                }),
      operation("ops.Take tf.compat.v1.gather tf.gather", taken),
      operation("ops.TakeAlongAxis", taken_along_axis),
      operation("ops.Tile tf.tile", tiled),
      operation("ops.Transpose tf.compat.v1.transpose tf.transpose", transposed_as_asked),
      operation("ops.Nonzero",
                [](Given call) {
                  const Expr places =
                      cast(op("NonZero", {cast(call.tensor(), DType::Bool)}), DType::Int32);
                  Exprs rows;
                  for (const int64_t axis : axes_between(0, call.tensor().rank())) {
                    rows.push_back(take(places, axis));
                  }
                  return rows;
                }),
      operation("ops.Rearrange", rearranged),
      operation("ops.UnravelIndex", unravelled),
      operation("tf.boolean_mask tf.compat.v1.boolean_mask",
                [](Given call) {
                  return masked(call.tensor(), call.optional(1, "mask", DType::Bool),
                                call.integer("axis", 0));
                }),
      operation("tf.compat.v1.nn.embedding_lookup tf.nn.embedding_lookup",
                [](Given call) {
                  call.setting("partition_strategy");
                  call.setting("validate_indices");
                  return gather(call.tensor(), as_int64(call.tensor(1, "ids")));
                }),
      operation("tf.sequence_mask",
                [](Given call) {
                  const Expr lengths = as_int64(call.tensor());
                  const Expr longest = call.has("maxlen")
                                           ? call.sizes("maxlen")
                                           : reduce("ReduceMax", as_vector(lengths), {0});
                  return converted(iota(longest) < unsqueeze(lengths, {-1}),
                                   call.dtype("dtype", DType::Bool));
                }),
      operation("ops.Unstack tf.unstack", unstacked),
      operation("tf.compat.v1.gather_nd tf.gather_nd",
                [](Given call) {
                  call.setting("bad_indices_policy");
                  return op("GatherND", {call.tensor(), as_int64(call.tensor(1, "indices"))},
                            {{"batch_dims", call.integer("batch_dims", 0)}});
                }),
      operation("tf.compat.v1.shape tf.shape",
                [](Given call) {
                  return cast(shape_of(call.tensor()), call.dtype("out_type", DType::Int32));
                }),
      operation("tf.compat.v1.size tf.size",
                [](Given call) {
                  return cast(op("Size", {call.tensor()}), call.dtype("out_type", DType::Int32));
                }),
      operation("tf.ensure_shape",
                [](Given call) {
                  call.setting("shape");
                  return call.tensor();
                }),
      operation(
          "tf.fill",
          [](Given call) { return expand(call.tensor(1, "value"), as_int64(call.tensor())); }),
      operation("tf.ones",
                [](Given call) {
                  return expand(
                      converted(call.tensor().scalar(1), call.dtype("dtype", DType::Float32)),
                      as_int64(call.tensor()));
                }),
      operation("tf.zeros",
                [](Given call) {
                  return expand(
                      converted(call.tensor().scalar(0), call.dtype("dtype", DType::Float32)),
                      as_int64(call.tensor()));
                }),
      filled_like("ops.EmptyLike ops.ZerosLike tf.zeros_like", 0),
      filled_like("ops.FullLike", {}),
      filled_like("ops.OnesLike tf.ones_like", 1),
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
