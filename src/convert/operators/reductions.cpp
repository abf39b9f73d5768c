#include <algorithm>

#include "convert/control_flow.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

constexpr int64_t kFirstOpsetToReduceByInput = 18;

bool takes_computed_axes(const std::string& type, const Expr& x) {
  return type == "ReduceSum" || x.builder().opset() >= kFirstOpsetToReduceByInput;
}

/// Of an empty tensor, ONNX Runtime passes over a negative axis, and takes no axes for all. So they
/// count from the front, and a list that may be empty gets a new axis of size 1.
Expr reduce_computed_axes(const std::string& type, const Expr& x, const Expr& given,
                          bool keeps_axes) {
  if (!takes_computed_axes(type, x)) {
    throw unsupported(
        "has axes that are computed, which needs opset 18; the option `opset` chooses it");
  }
  const Expr rank = x.has_rank() ? x.scalar(x.rank()) : op("Size", {shape_of(x)});
  const Expr axes = op("Mod", {as_vector(as_int64(given)), maximum(rank, 1)});
  const Attributes attributes = {{"keepdims", keeps_axes ? 1 : 0}};
  Expr result;
  if (axes.size(0).value_or(0) > 0) {
    result = op(type, {x, axes}, attributes);
  } else {
    result = op(type, {unsqueeze(x, {0}), concat({x.ints({0}), axes + 1})}, attributes);
    result = keeps_axes ? squeeze(result, {0}) : result;
  }
  const std::optional<int64_t> count = keeps_axes ? 0 : axes.size(0);
  return count && x.has_rank() && *count <= x.rank()
             ? with_shape(result, Shape(x.rank() - *count, -1))
             : result;
}

Expr reduce_as_asked(const std::string& type, const Expr& x, const Call& call) {
  const bool keeps_axes = call.flag("keep_dims");
  if (!call[1].constant()) {
    return reduce_computed_axes(type, x, call[1], keeps_axes);
  }
  Integers axes = call[1].integers();
  for (int64_t& axis : axes) {
    axis = x.has_rank() ? x.axis(axis) : axis;
  }
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  const bool counts_from_back = !axes.empty() && axes.front() < 0;
  return counts_from_back && takes_computed_axes(type, x)
             ? reduce_computed_axes(type, x, x.ints(axes), keeps_axes)
             : reduce(type, x, axes, keeps_axes);
}

Rule reduction(const std::string& type) {
  return [type](const Call& call) { return reduce_as_asked(type, call[0], call); };
}

/// Of no integers, ONNX Runtime gives 0, and TensorFlow the end of the type's range.
Rule extreme(const std::string& type) {
  return [type](const Call& call) {
    const Expr& x = call[0];
    const bool is_filled = x.has_rank() && std::ranges::all_of(partial_shape(x), [](int64_t size) {
                             return size > 0;
                           });
    if (!is_integer(x.dtype()) || bits_of(x.dtype()) == 64 || is_filled) {
      return reduce_as_asked(type, x, call);
    }
    const double largest = largest_value(x.dtype());
    const double smallest = kind_of(x.dtype()) == DTypeKind::Signed ? -largest - 1 : 0;
    return maximum(minimum(reduce_as_asked(type, cast(x, DType::Float64), call), largest),
                   smallest);
  };
}

Expr count_true(const Expr& x, const Call& call) {
  return reduce_as_asked("ReduceSum", as_int64(x), call);
}

Results mean(const Call& call) {
  const Expr& x = call[0];
  if (x.is_float()) {
    return reduce_as_asked("ReduceMean", x, call);
  }
  const Expr count = reduce_as_asked("ReduceSum", expand(x.scalar(1), shape_of(x)), call);
  return reduce_as_asked("ReduceSum", as_int64(x), call) / maximum(count, 1);
}

Rule place_of_extreme(const std::string& type) {
  return [type](const Call& call) {
    const int64_t axis = call[1].integer();
    return op(type, {call[0]},
              {{"axis", call[0].has_rank() ? call[0].axis(axis) : axis}, {"keepdims", 0}});
  };
}

Results running_sum(const Call& call) {
  return op("CumSum", {call[0], call[1]},
            {{"exclusive", call.integer("exclusive")}, {"reverse", call.integer("reverse")}});
}

/// ONNX has no such operator, so a loop multiplies slice by slice.
Results running_product(const Call& call) {
  const int64_t axis = call[0].axis(call[1].integer());
  Integers order = axes_between(0, call[0].rank());
  std::swap(order[0], order[axis]);
  const auto directed = [&](const Expr& x) { return call.flag("reverse") ? flip(x, {0}) : x; };
  const Expr x = directed(transpose(call[0], order));
  const Exprs results =
      make_for(size_of(x, 0), {expand(x.like(1), sizes_of(x, 1))},
               [&](const Expr& index, const Exprs& state) {
                 const Expr product = state[0] * gather(x, index);
                 return Exprs{product, call.flag("exclusive") ? state[0] : product};
               });
  return transpose(directed(reshape(results[1], shape_of(x))), order);
}

Results half_sum_of_squares(const Call& call) {
  return reduce("ReduceSum", call[0] * call[0], axes_between(0, call[0].rank())) / 2;
}

}  // namespace

Family reductions() {
  return {"Reductions",
          {
              {"All", [](const Call& call) { return equal(count_true(!call[0], call), 0); }},
              {"Any", [](const Call& call) { return count_true(call[0], call) > 0; }},
              {"ArgMax", place_of_extreme("ArgMax")},
              {"ArgMin", place_of_extreme("ArgMin")},
              {"Cumprod", running_product},
              {"Cumsum", running_sum},
              {"EuclideanNorm",
               [](const Call& call) {
                 return op("Sqrt", {reduce_as_asked("ReduceSum", call[0] * call[0], call)});
               }},
              {"L2Loss", half_sum_of_squares},
              {"Max", extreme("ReduceMax")},
              {"Mean", mean},
              {"Min", extreme("ReduceMin")},
              {"Prod", reduction("ReduceProd")},
              {"Sum", reduction("ReduceSum")},
          }};
}

}  // namespace graftwork::convert
