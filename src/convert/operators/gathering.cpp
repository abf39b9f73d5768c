#include <algorithm>

#include "convert/indexing.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

void require_valid_indices(const Call& call) {
  if (call.text("bad_indices_policy") == "IGNORE") {
    throw unsupported("ignores indices that are out of range");
  }
}

/// Moves the axes from `middle` up to and without `end` in front of those from `first`.
Expr rotate_axes(const Expr& x, int64_t first, int64_t middle, int64_t end) {
  Integers order = axes_between(0, x.rank());
  std::rotate(order.begin() + first, order.begin() + middle, order.begin() + end);
  return transpose(x, order);
}

Results gather_along_axis(const Call& call) {
  const Expr& x = call[0];
  const Expr& indices = call[1];
  int64_t batch_axes = call.integer("batch_dims");
  batch_axes += batch_axes < 0 ? indices.rank() : 0;
  if (batch_axes == 0) {
    return gather(x, indices, x.has_rank() ? x.axis(call[2].integer()) : call[2].integer());
  }
  const int64_t axis = x.axis(call[2].integer());
  if (batch_axes < 0 || batch_axes > std::min(axis, indices.rank())) {
    throw Error(ErrorCode::InvalidInput, "has a batch_dims that is out of range");
  }
  // GatherND picks along the axis that follows the batch.
  const Expr rows = rotate_axes(x, batch_axes, axis, axis + 1);
  const Expr picked = op("GatherND", {rows, unsqueeze(as_int64(indices), {indices.rank()})},
                         {{"batch_dims", batch_axes}});
  return rotate_axes(picked, batch_axes, indices.rank(), indices.rank() + axis - batch_axes);
}

Results gather_slices(const Call& call) {
  require_valid_indices(call);
  if (call[1].size(-1) == 0) {
    return expand(call[0], concat({sizes_of(call[1], 0, -1), shape_of(call[0])}));
  }
  return op("GatherND", {call[0], as_int64(call[1])});
}

/// The last axis of `indices` holds coordinates in the leading axes of `x`.
Expr scatter_slices(const Expr& x, const Expr& indices, const Expr& updates,
                    const std::string& reduction) {
  const int64_t depth = indices.fixed_size(-1);
  const Expr coordinates = merge_axes(as_int64(indices), 0, indices.rank() - 1);
  Expr rows = depth == 0 ? expand(x.scalar(0), size_of(coordinates, 0)) : take(coordinates, 0, 1);
  for (int64_t axis = 1; axis < depth; ++axis) {
    rows = rows * size_of(x, axis) + take(coordinates, axis, 1);
  }
  const Expr table = merge_axes(x, 0, depth);
  const Expr new_rows = reshape(updates, concat({size_of(coordinates, 0), sizes_of(table, 1)}));
  const Expr result = scatter_rows(table, rows, new_rows, reduction);
  return depth == 1 ? result : reshape(result, shape_of(x));
}

Results scatter_into_zeros(const Call& call) {
  require_valid_indices(call);
  return scatter_slices(expand(call[1].like(0), call[2]), call[0], call[1], "add");
}

Rule scattering(const std::string& reduction) {
  return [reduction](const Call& call) {
    require_valid_indices(call);
    return scatter_slices(call[0], call[1], call[2], reduction);
  };
}

Results subtract_slices(const Call& call) {
  require_valid_indices(call);
  return scatter_slices(call[0], call[1], 0 - call[2], "add");
}

Results sparse_to_dense(const Call& call) {
  const Expr indices = call[0].rank() == 2 ? call[0] : unsqueeze(as_vector(call[0]), {1});
  return scatter_slices(expand(call[3], call[1]), indices, expand(call[2], size_of(indices, 0)),
                        "none");
}

/// ONNX's own operator would count a negative index from the back.
Results one_hot(const Call& call) {
  const int64_t axis = call.integer("axis", -1);
  const Expr indices = unsqueeze(as_int64(call[0]), {axis});
  const int64_t later_axes = axis == -1 ? 0 : call[0].rank() - axis;
  const Expr classes = unsqueeze(iota(call[1]), axes_between(1, later_axes + 1));
  return where(equal(indices, classes), call[2], call[3]);
}

Results coordinates_of_true(const Call& call) {
  const Expr mask = cast(call[0], DType::Bool);
  if (mask.rank() == 0) {
    throw unsupported("searches a scalar");
  }
  return transpose(with_shape(op("NonZero", {mask}), {mask.rank(), -1}), {1, 0});
}

Results invert_permutation(const Call& call) {
  const Expr order = as_int64(call[0]);
  return scatter_rows(order, order, iota(size_of(order, 0)));
}

Results partition(const Call& call) {
  const Expr rows = merge_axes(call[0], 0, call[1].rank());
  const Expr owners = as_vector(call[1]);
  Exprs parts;
  for (int64_t part = 0; part < call.integer("num_partitions"); ++part) {
    parts.push_back(gather(rows, nonzero_indices(equal(owners, static_cast<double>(part)))));
  }
  return parts;
}

Results stitch(const Call& call) {
  const size_t count = call.inputs.size() / 2;
  Exprs all_places;
  Exprs all_rows;
  for (size_t part = 0; part < count; ++part) {
    all_places.push_back(as_vector(as_int64(call[part])));
    all_rows.push_back(merge_axes(call[count + part], 0, call[part].rank()));
  }
  const Expr places = concat(all_places);
  const Expr rows = concat(all_rows);
  const Expr zeros = expand(rows.like(0), concat({length_to_hold(places), sizes_of(rows, 1)}));
  return scatter_rows(zeros, places, rows);
}

}  // namespace

Family gathering() {
  return {"Gathering and scattering",
          {
              {"DynamicPartition", partition},
              {"DynamicStitch", stitch},
              {"Gather", [](const Call& call) { return gather(call[0], call[1]); }},
              {"GatherNd", gather_slices},
              {"GatherV2", gather_along_axis},
              {"InvertPermutation", invert_permutation},
              {"OneHot", one_hot},
              {"ParallelDynamicStitch", stitch},
              {"ScatterNd", scatter_into_zeros},
              {"SparseTensorDenseAdd",
               [](const Call& call) { return scatter_slices(call[3], call[0], call[1], "add"); }},
              {"SparseToDense", sparse_to_dense},
              {"TensorScatterAdd", scattering("add")},
              {"TensorScatterMax", scattering("max")},
              {"TensorScatterMin", scattering("min")},
              {"TensorScatterSub", subtract_slices},
              {"TensorScatterUpdate", scattering("none")},
              {"Where", coordinates_of_true},
          }};
}

}  // namespace graftwork::convert
