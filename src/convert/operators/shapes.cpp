#include <algorithm>

#include "convert/lists.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

Results first_input(const Call& call) { return call[0]; }

Results shapes_of_all(const Call& call) {
  Exprs shapes;
  std::ranges::transform(call.inputs, std::back_inserter(shapes), shape_of);
  return shapes;
}

Results rank_of(const Call& call) {
  return call[0].has_rank() ? call[0].scalar(call[0].rank()) : op("Size", {shape_of(call[0])});
}

Results ensure_shape(const Call& call) {
  const std::vector<tf::PartialShape> shapes = tf::shapes_in(call.node, "shape");
  const tf::PartialShape shape = shapes.empty() ? std::nullopt : shapes[0];
  const Expr copy = op("Identity", {call[0]});
  return shape ? with_shape(copy, *shape) : copy;
}

Results drop_axes(const Call& call) {
  const Integers axes = call.integers("squeeze_dims");
  return axes.empty() ? op("Squeeze", {call[0]}) : squeeze(call[0], axes);
}

Results add_axis(const Call& call) {
  if (call[1].constant()) {
    return unsqueeze(call[0], {call[1].integer()});
  }
  return with_shape(op("Unsqueeze", {call[0], as_vector(as_int64(call[1]))}),
                    Shape(call[0].rank() + 1, -1));
}

Results permute(const Call& call) {
  Integers order = call[1].integers();
  Integers sorted;
  for (int64_t& axis : order) {
    sorted.push_back(axis += axis < 0 ? std::ssize(order) : 0);
  }
  std::ranges::sort(sorted);
  if (sorted != axes_between(0, std::ssize(order))) {
    throw unsupported("has an order that is no permutation");
  }
  return transpose(call[0], order);
}

Results pack(const Call& call) {
  const int64_t axis = call.integer("axis");
  Exprs rows;
  for (const Expr& input : call.inputs) {
    rows.push_back(unsqueeze(input, {axis}));
  }
  return concat(rows, axis);
}

Results unpack(const Call& call) {
  Exprs rows;
  for (int64_t index = 0; index < call.integer("num"); ++index) {
    rows.push_back(take(call[0], index, call.integer("axis")));
  }
  return rows;
}

Results split_unevenly(const Call& call) {
  const int64_t axis = call[2].integer();
  const Expr given = as_int64(call[1]);
  const bool is_complete = given.constant() && std::ranges::count(given.integers(), -1) == 0;
  // The sum counts the part that takes the rest as -1.
  const Expr sizes =
      is_complete
          ? given
          : where(given < 0, size_of(call[0], axis) - reduce("ReduceSum", given, {0}) - 1, given);
  Exprs parts = ops("Split", call.node.outputs().size(), {call[0], sizes}, {{"axis", axis}});
  for (size_t index = 0; index < parts.size() && call[0].has_rank(); ++index) {
    Shape shape = partial_shape(call[0]);
    shape.at(call[0].axis(axis)) = sizes.element(static_cast<int64_t>(index)).value_or(-1);
    parts[index] = with_shape(parts[index], shape);
  }
  return parts;
}

Expr filled_like(const Expr& x, double number) {
  if (list_info(x) || x.dtype() == DType::String) {
    throw unsupported("fills a list or strings");
  }
  return expand(x.like(number), shape_of(x));
}

Results zeros(const Call& call) {
  return expand(cast(call[0].scalar(0), call.dtype("dtype")), call[0]);
}

/// For floats, ONNX Runtime adds up the steps and their errors.
Results range(const Call& call) {
  if (!call[0].is_float()) {
    return op("Range", call.inputs);
  }
  const Expr count = op("Ceil", {op("Abs", {(call[1] - call[0]) / call[2]})});
  return call[0] + cast(iota(count), call[0].dtype()) * call[2];
}

Results evenly_spaced(const Call& call) {
  const Expr places = iota(call[2]);
  const Expr last = as_int64(call[2]) - 1;
  const Expr step = (call[1] - call[0]) / cast(maximum(last, 1), call[0].dtype());
  return where(equal(places, last) & (places > 0), call[1],
               call[0] + cast(places, call[0].dtype()) * step);
}

Results broadcast_shapes(const Call& call) {
  const int64_t rank = std::max(call[0].fixed_size(0), call[1].fixed_size(0));
  const auto widened = [&](const Expr& shape) {
    return concat({shape.ints(Integers(rank - shape.fixed_size(0), 1)), as_int64(shape)});
  };
  const Expr left = widened(call[0]);
  return where(equal(left, 1), widened(call[1]), left);
}

}  // namespace

Family shapes() {
  return {"Shapes",
          {
              {"BroadcastArgs", broadcast_shapes},
              {"BroadcastTo", [](const Call& call) { return expand(call[0], call[1]); }},
              {"CheckNumerics", first_input},
              {"CheckNumericsV2", first_input},
              {"Concat",
               [](const Call& call) {
                 return concat({call.inputs.begin() + 1, call.inputs.end()}, call[0].integer());
               }},
              {"ConcatV2",
               [](const Call& call) {
                 return concat({call.inputs.begin(), call.inputs.end() - 1},
                               call.inputs.back().integer());
               }},
              {"DeepCopy", first_input},
              {"Empty", zeros},
              {"EnsureShape", ensure_shape},
              {"ExpandDims", add_axis},
              {"Fill", [](const Call& call) { return expand(as_scalar(call[1]), call[0]); }},
              {"GuaranteeConst", first_input},
              {"Identity", first_input},
              {"IdentityN", [](const Call& call) { return call.inputs; }},
              {"LinSpace", evenly_spaced},
              {"OnesLike", [](const Call& call) { return filled_like(call[0], 1); }},
              {"Pack", pack},
              {"ParallelConcat", [](const Call& call) { return concat(call.inputs); }},
              {"PlaceholderWithDefault", first_input},
              {"PreventGradient", first_input},
              {"Print", first_input},
              {"Range", range},
              {"Rank", rank_of},
              {"RefIdentity", first_input},
              {"Reshape", [](const Call& call) { return reshape(call[0], call[1]); }},
              {"Shape", shapes_of_all},
              {"ShapeN", shapes_of_all},
              {"Size", same_as("Size")},
              {"Snapshot", first_input},
              {"Split",
               [](const Call& call) {
                 return split(call[1], call[0].integer(), call.node.outputs().size());
               }},
              {"SplitV", split_unevenly},
              {"Squeeze", drop_axes},
              {"StopGradient", first_input},
              {"Tile",
               [](const Call& call) {
                 return call[1].size(0) == 0 ? call[0] : op("Tile", {call[0], as_int64(call[1])});
               }},
              {"Transpose", permute},
              {"Unpack", unpack},
              {"ZerosLike", [](const Call& call) { return filled_like(call[0], 0); }},
          }};
}

}  // namespace graftwork::convert
