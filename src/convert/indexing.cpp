#include "convert/indexing.h"

#include <cmath>

#include "convert/control_flow.h"

#include <algorithm>

namespace graftwork::convert {
namespace {

constexpr int64_t kFirstOpsetThatScattersSums = 16;
constexpr int64_t kFirstOpsetThatScattersExtremes = 18;

void require_reduction(const Expr& x, const std::string& reduction) {
  const bool is_extreme = reduction == "max" || reduction == "min";
  const int64_t first = is_extreme ? kFirstOpsetThatScattersExtremes : kFirstOpsetThatScattersSums;
  if (x.builder().opset() < first) {
    throw unsupported("combines scattered elements, which needs opset " + std::to_string(first) +
                      "; the option `opset` chooses it");
  }
  if (x.dtype() == DType::String || (is_extreme && x.dtype() == DType::Bool)) {
    throw unsupported("combines scattered elements of " + name_of(x.dtype()));
  }
}

}  // namespace

Expr merge_axes(const Expr& x, int64_t first_axis, int64_t end_axis) {
  if (end_axis == first_axis + 1) {
    return x;
  }
  // A size of -1 would be ambiguous for an empty tensor.
  Expr merged = x.ints({1});
  for (int64_t axis = first_axis; axis < end_axis; ++axis) {
    merged = axis == first_axis ? size_of(x, axis) : merged * size_of(x, axis);
  }
  Exprs sizes = each_size_of(x, 0, first_axis);
  sizes.push_back(merged);
  std::ranges::copy(each_size_of(x, end_axis, x.rank()), std::back_inserter(sizes));
  return reshape(x, concat(sizes));
}

Expr pad_axis(const Expr& x, int64_t axis, const Operand& before, const Operand& after,
              const char* mode) {
  Exprs amounts(2 * x.rank(), x.ints({0}));
  const auto as_amount = [&](const Operand& given) {
    return given.number ? x.ints({static_cast<int64_t>(*given.number)}) : given.tensor;
  };
  amounts[x.axis(axis)] = as_amount(before);
  amounts[x.rank() + x.axis(axis)] = as_amount(after);
  Shape shape = partial_shape(x);
  shape[x.axis(axis)] = -1;
  return with_shape(op("Pad", {x, concat(amounts)}, {{"mode", mode}}), shape);
}

Expr nonzero_indices(const Expr& mask) {
  return squeeze(with_shape(op("NonZero", {mask}), {1, -1}), {0});
}

Expr length_to_hold(const Expr& indices) {
  return reduce("ReduceMax", concat({indices, indices.ints({-1})}), {0}, true) + 1;
}

Expr scatter_rows(const Expr& x, const Expr& indices, const Expr& updates,
                  const std::string& reduction) {
  Attributes attributes;
  DType dtype = x.dtype();
  if (reduction != "none") {
    require_reduction(x, reduction);
    attributes.push_back({"reduction", reduction});
    // ONNX Runtime loads such a node for half floats, and then fails to run it.
    dtype = x.is_float() && bits_of(dtype) < 32 ? DType::Float32 : dtype;
  }
  // Not ScatterND, whose threads in ONNX Runtime race for a row that is named twice.
  const Expr places =
      expand(unsqueeze(as_int64(indices), axes_between(1, x.rank())), shape_of(updates));
  return cast(op("ScatterElements", {cast(x, dtype), places, cast(updates, dtype)}, attributes),
              x.dtype());
}

Expr places_among(const Expr& bounds, const Expr& values, bool counts_equals) {
  const Expr each = unsqueeze(values, {-1});
  const Expr is_past = counts_equals ? op("Not", {each < bounds}) : each > bounds;
  return reduce("ReduceSum", cast(is_past, DType::Int32), {-1});
}

Selection select_greedily(const Expr& scores, const Expr& is_open, const Expr& most,
                          const std::function<Expr(const Expr&)>& rivals_of) {
  const Expr slots = iota(most);
  const auto step = [&](const Expr& slot, const Exprs& state) {
    const Expr best = op("ArgMax", {where(state[0], scores, -HUGE_VAL)}, {{"axis", 1}});
    const Expr is_found = op("GatherElements", {state[0], best}, {{"axis", 1}});
    return Exprs{state[0] & !rivals_of(best) & !equal(iota(size_of(scores, 1)), best),
                 where(is_found & equal(slots, slot), best, state[1])};
  };
  const Expr none = expand(slots.like(-1), concat({size_of(scores, 0), as_vector(most)}));
  const Expr places =
      make_for(minimum(as_vector(most), size_of(scores, 1)), {is_open, none}, step).back();
  return {maximum(places, 0), reduce("ReduceSum", as_int64(places >= 0), {1})};
}

Expr round_half_up(const Expr& x) {
  const Expr whole = op("Floor", {x});
  return whole + cast(x - whole >= 0.5, x.dtype());
}

}  // namespace graftwork::convert
