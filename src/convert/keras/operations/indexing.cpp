// Operations that pick elements by their places, or write to such places.

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "internal/rewrite/indexing.h"

namespace graftwork::keras {
namespace {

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

Outputs get_item(Called call) {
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

Outputs unravelled(Called call) {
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

/// TensorFlow's, which gives one tensor and takes the sizes as another.
Outputs unravelled_into_rows(Called call) {
  const Expr sizes = call.optional(1, "dims", DType::Int64);
  const Expr later =
      tensorflow("Cumprod", {sizes, sizes.scalar(0)}, {{"exclusive", 1}, {"reverse", 1}});
  const Expr places = op("Mod", {unsqueeze(as_int64(call.tensor()), {-1}) / later, sizes});
  return cast(move_axis(places, -1, 0), call.tensor().dtype());
}

Outputs taken(Called call) {
  const Expr x = call.is_from_tensorflow() ? call.tensor() : call.flat_without_axis();
  const int64_t batch_axes = call.integer("batch_dims", 0);
  return tensorflow(
      "GatherV2",
      {x, as_int64(call.tensor(1, "indices")), x.scalar(call.integer("axis", batch_axes))},
      {{"batch_dims", batch_axes}});
}

Outputs taken_along_axis(Called call) {
  const Expr x = call.flat_without_axis();
  const Expr indices = as_int64(call.tensor(1, "indices"));
  const int64_t axis = x.axis(call.integer("axis", 0));
  const auto like = [&](const Expr& own, const Expr& other) {
    Exprs sizes = each_size_of(other, 0, other.rank());
    sizes.at(axis) = x.ints({1});
    return expand(own, concat(sizes));
  };
  return op("GatherElements", {like(x, indices), like(indices, x)}, {{"axis", axis}});
}

Outputs sliced(Called call) {
  const Expr starts = as_int64(call.tensor(1, "start_indices begin"));
  return tensorflow("Slice", {call.tensor(), starts, call.sizes("shape size")});
}

Outputs with_slice_updated(Called call) {
  const Expr x = call.tensor();
  const Expr updates = cast(call.tensor(2, "updates"), x.dtype());
  const Expr starts = as_int64(call.tensor(1, "start_indices"));
  const Expr amounts = concat({starts, shape_of(x) - starts - shape_of(updates)});
  return where(op("Pad", {expand(x.builder().scalar(1, DType::Bool), shape_of(updates)), amounts}),
               op("Pad", {updates, amounts}), x);
}

Outputs with_scattered(Called call) {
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

}  // namespace

Rules indexing_operations() {
  return {
      operation("ops.GetItem tf.__operators__.getitem", get_item),
      operation("ops.Scatter tf.scatter_nd",
                [](Called call) {
                  return tensorflow("ScatterNd", {call.tensor(), call.tensor(1, "values updates"),
                                                  call.sizes("shape")});
                }),
      operation("ops.ScatterUpdate tf.tensor_scatter_nd_update", with_scattered),
      operation("ops.Slice tf.slice", sliced),
      operation("ops.SliceUpdate", with_slice_updated),
      operation("ops.Take tf.compat.v1.gather tf.gather", taken),
      operation("ops.TakeAlongAxis", taken_along_axis),
      operation("ops.Nonzero",
                [](Called call) {
                  const Expr places =
                      cast(op("NonZero", {cast(call.tensor(), DType::Bool)}), DType::Int32);
                  Exprs rows;
                  for (const int64_t axis : axes_between(0, call.tensor().rank())) {
                    rows.push_back(take(places, axis));
                  }
                  return rows;
                }),
      operation("ops.UnravelIndex", unravelled),
      operation("tf.unravel_index", unravelled_into_rows),
      operation("tf.boolean_mask tf.compat.v1.boolean_mask",
                [](Called call) {
                  return masked(call.tensor(), call.optional(1, "mask", DType::Bool),
                                call.integer("axis", 0));
                }),
      operation("tf.compat.v1.nn.embedding_lookup tf.nn.embedding_lookup",
                [](Called call) {
                  call.setting("partition_strategy");
                  call.setting("validate_indices");
                  return gather(call.tensor(), as_int64(call.tensor(1, "ids")));
                }),
      operation("tf.compat.v1.gather_nd tf.gather_nd",
                [](Called call) {
                  return op("GatherND", {call.tensor(), as_int64(call.tensor(1, "indices"))},
                            {{"batch_dims", call.integer("batch_dims", 0)}});
                }),
  };
}

}  // namespace graftwork::keras
