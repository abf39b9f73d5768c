#include <algorithm>
#include <limits>

#include "convert/indexing.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

bool may_have_no_rows(const Expr& x) {
  if (!x.has_rank()) {
    return true;
  }
  const auto may_be_empty = [&](int64_t axis) { return x.size(axis).value_or(0) == 0; };
  return std::ranges::any_of(axes_between(0, x.rank() - 1), may_be_empty);
}

/// The values and the indices of the first `count` along the last axis, in order.
Exprs extremes(const Expr& x, const Expr& count, bool are_largest) {
  const Expr wanted = as_vector(as_scalar(as_int64(count)));
  if (wanted.element(0) == 0 || (x.has_rank() && std::ranges::count(partial_shape(x), 0) != 0)) {
    // libonnx refuses a constant count of 0.
    const Expr shape = concat({sizes_of(x, 0, -1), wanted});
    return {expand(x.like(0), shape), expand(x.scalar(0), shape)};
  }
  // With no rows ONNX Runtime crashes, dividing by zero, unless it is asked for no elements.
  const bool is_guarded = may_have_no_rows(x);
  Exprs results = ops("TopK", 2, {x, is_guarded ? minimum(wanted, op("Size", {x})) : wanted},
                      {{"axis", -1}, {"largest", are_largest ? 1 : 0}});
  for (Expr& result : results) {
    if (is_guarded) {
      result = reshape(result, concat({sizes_of(x, 0, -1), wanted}));
    } else {
      Shape shape = partial_shape(x);
      shape.at(x.axis(-1)) = count.element(0).value_or(-1);
      with_shape(result, shape);
    }
  }
  return results;
}

Results top_k(const Call& call) {
  if (!call.flag("sorted", true)) {
    call.builder.warn(
        "a TopK with sorted=false gives its results in order, which TensorFlow's need not");
  }
  return extremes(call[0], call[1], true);
}

Results nth_element(const Call& call) {
  return take(extremes(call[0], call[1] + 1, call.flag("reverse")).front(), -1, -1);
}

Expr count_in_rows(const Expr& mask) { return reduce("ReduceSum", as_int64(mask), {1}); }

/// Ties count in the target's favour. A row with a score that is not finite is never right.
Expr is_in_top_k(const Expr& scores, const Expr& targets, const Expr& count) {
  const Expr classes = size_of(scores, 1);
  const Expr is_target = equal(unsqueeze(as_int64(targets), {1}), iota(classes));
  const Expr target_scores = reduce("ReduceSum", where(is_target, scores, 0), {1}, true);
  const Expr is_finite = op("Abs", {scores}) < std::numeric_limits<double>::infinity();
  return (count_in_rows(scores > target_scores) < as_int64(count)) &
         (count_in_rows(is_target) > 0) & equal(count_in_rows(is_finite), classes);
}

/// The equal elements of a vector, with the groups in the order of their first members.
struct Groups {
  Expr first_places;
  Expr of_elements;
  Expr sizes;
};

Groups group_keys(const Expr& keys) {
  const Exprs results = ops("Unique", 4, {keys}, {{"sorted", 0}});
  return {with_shape(results[1], {-1}), with_shape(results[2], {keys.size(0).value_or(-1)}),
          with_shape(results[3], {-1})};
}

Groups group(const Expr& x) {
  if (!x.is_float()) {
    return group_keys(x);
  }
  // Each NaN is a group of its own, whereas ONNX Runtime takes it for any number.
  const Expr is_nan = op("IsNaN", {x});
  const Expr numbers = group_keys(where(is_nan, 0, x)).of_elements;
  return group_keys(where(is_nan, -1 - iota(size_of(x, 0)), numbers));
}

Results unique_elements(const Call& call) {
  const Groups groups = group(call[0]);
  return Exprs{gather(call[0], groups.first_places), groups.of_elements, groups.sizes};
}

/// With the unwanted elements put first, the others are those whose groups start after them.
Results difference(const Call& call) {
  const Groups groups = group(concat({call[1], call[0]}));
  const Expr unwanted_count = size_of(call[1], 0);
  const Expr first_places = gather(groups.first_places, groups.of_elements);
  const Expr kept = nonzero_indices(first_places >= unwanted_count) - unwanted_count;
  return Exprs{gather(call[0], kept), kept};
}

Results bucket_numbers(const Call& call) {
  const auto bounds = call.node.attribute_or("boundaries", std::vector<float>());
  const Expr x = call[0].dtype() == DType::Float64 ? call[0] : cast(call[0], DType::Float32);
  const Tensor known = Tensor::from_numbers(x.dtype(), {std::ssize(bounds)},
                                            std::vector<double>(bounds.begin(), bounds.end()));
  return places_among(call.builder.constant(known), x, true);
}

Rule sorted_places(bool counts_equals) {
  return [=](const Call& call) {
    return places_among(unsqueeze(call[0], {1}), call[1], counts_equals);
  };
}

}  // namespace

Family sorting() {
  return {"Sorting and sets",
          {
              {"Bucketize", bucket_numbers},
              {"InTopK",
               [](const Call& call) {
                 return is_in_top_k(call[0], call[1], call[0].scalar(call.integer("k")));
               }},
              {"InTopKV2", [](const Call& call) { return is_in_top_k(call[0], call[1], call[2]); }},
              {"ListDiff", difference},
              {"LowerBound", sorted_places(false)},
              {"NthElement", nth_element},
              {"TopKV2", top_k},
              {"Unique", unique_elements},
              {"UniqueWithCounts", unique_elements},
              {"UpperBound", sorted_places(true)},
          }};
}

}  // namespace graftwork::convert
