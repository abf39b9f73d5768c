#include <algorithm>

#include "convert/rules.h"
#include "internal/formats/tensorflow/strided_slice.h"
#include "internal/rewrite/indexing.h"

namespace graftwork::convert {
namespace {

using StepKind = tf::SliceStep::Kind;

/// One entry of a list as a vector: a constant if that entry is known, whatever the others are.
Expr entry_of(const Expr& list, size_t index) {
  const std::optional<int64_t> known = list.element(index);
  return known ? list.ints({*known})
               : gather(as_int64(list), list.ints({static_cast<int64_t>(index)}));
}

Subscript subscript_for(const Call& call, const tf::SliceStep& step) {
  if (step.kind == StepKind::NewAxis) {
    return NewAxis();
  }
  if (!step.entry) {
    return Slice();
  }
  const size_t entry = *step.entry;
  if (step.kind == StepKind::Index) {
    const std::optional<int64_t> known = step.from_start ? 0 : call[1].element(entry);
    return known ? call[0].scalar(*known) : as_scalar(entry_of(call[1], entry));
  }
  return Slice{step.from_start ? Expr() : entry_of(call[1], entry),
               step.to_end ? Expr() : entry_of(call[2], entry), entry_of(call[3], entry)};
}

Results strided_slice(const Call& call) {
  std::vector<Subscript> subscripts;
  for (const tf::SliceStep& step :
       tf::slice_steps(call.node, call[0].rank(), call[1].fixed_size(0))) {
    subscripts.push_back(subscript_for(call, step));
  }
  return subscript(call[0], subscripts);
}

Results plain_slice(const Call& call) {
  std::vector<AxisSlice> slices;
  for (int64_t axis = 0; axis < call[0].rank(); ++axis) {
    const Expr start = entry_of(call[1], axis);
    const Expr size = entry_of(call[2], axis);
    const Expr to_the_end = size.ints({INT64_MAX});
    if (start.element(0) != 0 || size.element(0) != -1) {
      slices.push_back(
          {axis, start,
           size.element(0) == -1 ? to_the_end : where(size < 0, to_the_end, start + size),
           size.ints({1})});
    }
  }
  Shape shape;
  for (int64_t axis = 0; axis < call[0].rank(); ++axis) {
    shape.push_back(call[2].element(axis).value_or(-1));
  }
  return with_shape(slice(call[0], slices), shape);
}

Results reverse_sequences(const Call& call) {
  const Expr& x = call[0];
  Integers order = {x.axis(call.integer("batch_dim")), x.axis(call.integer("seq_dim"))};
  std::ranges::copy_if(axes_between(0, x.rank()), std::back_inserter(order),
                       [&](int64_t axis) { return axis != order[0] && axis != order[1]; });
  Integers back(order.size());
  for (size_t place = 0; place < order.size(); ++place) {
    back[order[place]] = static_cast<int64_t>(place);
  }
  // ONNX's own operator would zero a sequence of length 0.
  const Expr rows = transpose(x, order);
  const Expr places = iota(size_of(rows, 1));
  const Expr lengths = unsqueeze(as_int64(call[1]), {1});
  const Expr sources = unsqueeze(where(places < lengths, lengths - 1 - places, places), {2});
  return transpose(
      with_shape(op("GatherND", {rows, sources}, {{"batch_dims", 1}}), partial_shape(rows)), back);
}

Results roll(const Call& call) {
  Expr x = call[0];
  const Integers axes = call[2].integers();
  for (size_t index = 0; index < axes.size(); ++index) {
    const Expr length = size_of(x, axes[index]);
    const Expr sources =
        op("Mod", {iota(length) - entry_of(as_vector(call[1]), index), maximum(length, 1)});
    x = with_shape(gather(x, sources, axes[index]), partial_shape(x));
  }
  return x;
}

/// `amounts` has a row for each axis.
Expr pad(const Expr& x, const Expr& amounts, const Expr& value = {},
         const char* mode = "constant") {
  if (amounts.size(0) == 0) {
    return x;
  }
  const Expr sides = as_vector(transpose(as_int64(amounts), {1, 0}));
  const Expr padded =
      op("Pad", value.is_given() ? Exprs{x, sides, value} : Exprs{x, sides}, {{"mode", mode}});
  return x.has_rank() ? with_shape(padded, Shape(x.rank(), -1)) : padded;
}

Results mirror(const Call& call) {
  if (call.text("mode") == "REFLECT") {
    return pad(call[0], call[1], {}, "reflect");
  }
  Expr x = call[0];
  const Expr amounts = as_vector(as_int64(call[1]));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr before = entry_of(amounts, 2 * axis);
    const Expr after = entry_of(amounts, 2 * axis + 1);
    if (before.element(0) != 0 || after.element(0) != 0) {
      const Expr length = size_of(x, axis);
      const Expr places = iota(before + length + after) - before;
      x = gather(
          x,
          where(places < 0, -1 - places, where(places < length, places, 2 * length - 1 - places)),
          axis);
    }
  }
  return x;
}

/// The amounts for the spatial axes, with none for the batch and the rest.
Expr for_all_axes(const Expr& amounts, int64_t rank) {
  const auto none = [&](int64_t axes) {
    return reshape(amounts.ints(Integers(2 * axes)), Integers{axes, 2});
  };
  return concat({none(1), as_int64(amounts), none(rank - 1 - amounts.fixed_size(0))});
}

Results space_to_batch(const Expr& input, const Integers& blocks, const Expr& amounts) {
  const auto count = std::ssize(blocks);
  const Expr x = pad(input, for_all_axes(amounts, input.rank()));
  Exprs divided = {size_of(x, 0)};
  Exprs joined = {size_of(x, 0) * static_cast<double>(count_elements(blocks))};
  Integers order;
  for (int64_t axis = 0; axis < count; ++axis) {
    joined.push_back(size_of(x, axis + 1) / static_cast<double>(blocks[axis]));
    divided.insert(divided.end(), {joined.back(), x.ints({blocks[axis]})});
    order.push_back(2 * axis + 2);
  }
  order.push_back(0);
  for (int64_t axis = 0; axis < count; ++axis) {
    order.push_back(2 * axis + 1);
  }
  for (int64_t axis = count + 1; axis < x.rank(); ++axis) {
    order.push_back(axis + count);
    divided.push_back(size_of(input, axis));
    joined.push_back(divided.back());
  }
  return reshape(transpose(reshape(x, concat(divided)), order), concat(joined));
}

Results batch_to_space(const Expr& x, const Integers& blocks, const Expr& crops) {
  const auto count = std::ssize(blocks);
  Exprs joined = {size_of(x, 0) / static_cast<double>(count_elements(blocks))};
  Integers order = {count};
  for (int64_t axis = 0; axis < count; ++axis) {
    joined.push_back(size_of(x, axis + 1) * static_cast<double>(blocks[axis]));
    order.insert(order.end(), {count + 1 + axis, axis});
  }
  for (int64_t axis = count + 1; axis < x.rank(); ++axis) {
    order.push_back(axis + count);
    joined.push_back(size_of(x, axis));
  }
  const Expr divided = reshape(x, concat({x.ints(blocks), joined.front(), sizes_of(x, 1)}));
  const Expr whole = reshape(transpose(divided, order), concat(joined));
  const Expr amounts = as_vector(as_int64(crops));
  std::vector<AxisSlice> slices;
  for (int64_t axis = 0; axis < count; ++axis) {
    slices.push_back({axis + 1, entry_of(amounts, 2 * axis),
                      joined[axis + 1] - entry_of(amounts, 2 * axis + 1), x.ints({1})});
  }
  return slice(whole, slices);
}

Rule moving_depth(const std::string& type) {
  return [type](const Call& call) {
    const std::string format = call.text("data_format", "NHWC");
    if (format != "NHWC" && format != "NCHW") {
      throw unsupported("has the layout " + format);
    }
    const Expr result = op(type, {format == "NHWC" ? channels_first(call[0], 4) : call[0]},
                           {{"blocksize", call.integer("block_size")}});
    return format == "NHWC" ? channels_last(result, 4) : result;
  };
}

}  // namespace

Family slicing() {
  return {
      "Slicing and padding",
      {
          {"BatchToSpace",
           [](const Call& call) {
             return batch_to_space(call[0], Integers(2, call.integer("block_size")), call[1]);
           }},
          {"BatchToSpaceND",
           [](const Call& call) { return batch_to_space(call[0], call[1].integers(), call[2]); }},
          {"DepthToSpace", moving_depth("DepthToSpace")},
          {"MirrorPad", mirror},
          {"Pad", [](const Call& call) { return pad(call[0], call[1]); }},
          {"PadV2", [](const Call& call) { return pad(call[0], call[1], call[2]); }},
          {"ReverseSequence", reverse_sequences},
          {"ReverseV2", [](const Call& call) { return flip(call[0], call[1].integers()); }},
          {"Roll", roll},
          {"Slice", plain_slice},
          {"SpaceToBatch",
           [](const Call& call) {
             return space_to_batch(call[0], Integers(2, call.integer("block_size")), call[1]);
           }},
          {"SpaceToBatchND",
           [](const Call& call) { return space_to_batch(call[0], call[1].integers(), call[2]); }},
          {"SpaceToDepth", moving_depth("SpaceToDepth")},
          {"StridedSlice", strided_slice},
      }};
}

}  // namespace graftwork::convert
