// Operations that make new tensors: constants, ranges, grids and marks.

#include <algorithm>

#include "convert/keras/operations/operation.h"

namespace graftwork::keras {
namespace {

Rule filled_like(std::string_view classes, std::optional<double> number) {
  return operation(classes, [=](Called call) {
    const Expr x = call.tensor();
    const Expr value =
        number ? x.builder().scalar(*number, DType::Int32) : call.tensor(1, "fill_value");
    return expand(converted(value, call.dtype("dtype", x.dtype())),
                  x.rank() == 0 ? x.ints({}) : concat(each_size_of(x, 0, x.rank())));
  });
}

Outputs counted_up(Called call) {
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

Expr one_hot(Called call) {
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

Expr in_asked_type(Called call, const Expr& marks) {
  const char* const given = call.has("on_value") ? "on_value" : "off_value";
  return converted(
      marks, call.dtype("dtype", call.has(given) ? call.tensor(Call::kByKeyword, given).dtype()
                                                 : DType::Float32));
}

Outputs grids(Called call) {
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

Rule filled_to_shape(std::string_view classes, int64_t number) {
  return operation(classes, [=](Called call) {
    return expand(converted(call.tensor().scalar(number), call.dtype("dtype", DType::Float32)),
                  as_int64(call.tensor()));
  });
}

}  // namespace

Rules filling_operations() {
  return {
      operation("ops.Arange tf.range", counted_up),
      operation("ops.Full",
                [](Called call) {
                  return expand(converted(call.tensor(), call.dtype("dtype", DType::Float32)),
                                as_vector(call.sizes("shape")));
                }),
      operation("ops.Meshgrid", grids),
      operation("ops.MultiHot",
                [](Called call) {
                  return in_asked_type(
                      call, reduce("ReduceMax", one_hot(call), {call.tensor().rank() > 1 ? 1 : 0}));
                }),
      operation("ops.OneHot tf.one_hot",
                [](Called call) { return in_asked_type(call, one_hot(call)); }),
      operation("tf.sequence_mask",
                [](Called call) {
                  const Expr lengths = as_int64(call.tensor());
                  const Expr longest = call.has("maxlen")
                                           ? call.sizes("maxlen")
                                           : reduce("ReduceMax", as_vector(lengths), {0});
                  return converted(iota(longest) < unsqueeze(lengths, {-1}),
                                   call.dtype("dtype", DType::Bool));
                }),
      operation(
          "tf.fill",
          [](Called call) { return expand(call.tensor(1, "value"), as_int64(call.tensor())); }),
      filled_like("ops.EmptyLike ops.ZerosLike tf.zeros_like", 0),
      filled_like("ops.FullLike", {}),
      filled_like("ops.OnesLike tf.ones_like", 1),
      filled_to_shape("tf.ones", 1),
      filled_to_shape("tf.zeros", 0),
  };
}

}  // namespace graftwork::keras
