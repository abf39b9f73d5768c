#include <algorithm>
#include <ranges>

#include "internal/analysis/shapes.h"
#include "internal/surgery/queries.h"
#include "internal/surgery/simplifications.h"
#include "surgery/rules/permutations.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;
using Dimensions = std::vector<Dimension>;

constexpr size_t kLongestChainOfViews = 6;

bool is_reshaped(const Expr& x) {
  return std::ranges::any_of(std::array{"Reshape", "Flatten", "Squeeze", "Unsqueeze"},
                             [&](const char* type) { return made_by(x, type) != nullptr; });
}

/// The axes of size 1 that `longer` has beside those of `shorter`.
std::optional<Integers> added_axes(const Dimensions& shorter, const Dimensions& longer) {
  Integers axes;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && are_equal(shorter[matched], longer[axis])) {
      ++matched;
    } else if (longer[axis].size == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

/// A -1 beside a size that may be 0 would fail on an empty tensor.
std::optional<Integers> constant_target(const Dimensions& from, const Dimensions& to) {
  Integers target;
  for (const Dimension& size : to) {
    const bool is_kept = target.size() < from.size() && are_equal(size, from[target.size()]);
    if (size.size == 0) {
      return std::nullopt;
    }
    target.push_back(size.size.value_or(is_kept ? 0 : -1));
  }
  const auto open = std::ranges::count(target, -1);
  return open == 0 || (open == 1 && std::ranges::count(target, 0) == 0) ? std::optional(target)
                                                                        : std::nullopt;
}

/// Whether the root is a Reshape whose target means the same for `source` as for its input.
bool target_fits(const RuleMatch& match, const Expr& source) {
  if (!match.root().is("Reshape") || !match.input(1).is_given()) {
    return false;
  }
  if (match.root().attribute_or<int64_t>("allowzero", 0) != 0) {
    return true;
  }
  const Expr x = match.input(0);
  for (int64_t axis = 0; axis < match.input(1).fixed_size(0); ++axis) {
    const bool may_copy = match.input(1).element(axis).value_or(0) == 0;
    if (may_copy && (axis >= std::min(x.rank(), source.rank()) ||
                     !are_equal(x.dimension(axis), source.dimension(axis)))) {
      return false;
    }
  }
  return true;
}

Expr in_one_step(const RuleMatch& match, const Expr& source) {
  const auto& from = source.type().shape;
  const auto& to = result_of(match).type().shape;
  if (from && to) {
    if (const std::optional<Integers> axes = added_axes(*from, *to)) {
      return unsqueeze(source, *axes);
    }
    if (const std::optional<Integers> axes = added_axes(*to, *from)) {
      return squeeze(source, *axes);
    }
    if (const std::optional<Integers> target = constant_target(*from, *to)) {
      return reshape(source, *target, Zero::KeepsSize);
    }
  }
  return target_fits(match, source) ? match.root_with({source, match.input(1)}).front() : Expr();
}

RuleResult merge_chain(RuleMatch& match) {
  const Expr x = match.input(0);
  if (x.is_given() && are_equal(x.type().shape, result_of(match).type().shape)) {
    return x;
  }
  Exprs sources;
  for (Expr each = x; is_reshaped(each) && sources.size() < kLongestChainOfViews;) {
    each = sources.emplace_back(operand(each, 0));
  }
  for (const Expr& source : std::views::reverse(sources)) {
    if (const Expr merged = in_one_step(match, source); merged.is_given()) {
      return merged;
    }
  }
  return {};
}

/// The size that a Reshape asks for. A computed 0 copies another, but the tensor is empty then.
Dimension stated_size(const Expr& y, int64_t axis) {
  const Expr target = made_by(y, "Reshape") != nullptr ? operand(y, 1) : Expr();
  const auto* const sizes =
      target.is_given() ? &y.builder().fact(target.value()).elements : nullptr;
  const bool is_computed = sizes != nullptr && *sizes && !(**sizes).at(y.axis(axis)).size;
  return is_computed ? (**sizes)[y.axis(axis)] : y.dimension(axis);
}

/// Where an exporter has merged the Reshape that gave `x` the result's rank with the next.
RuleResult reshape_before_swapping(const RuleMatch& match, const Expr& x) {
  const Expr y = result_of(match);
  Integers target = constant_list(y, 1, "shape").value_or(Integers{0});
  if (y.rank() <= 3 || std::ranges::count(target, 0) != 0 || !has_one_use(match.input(0)) ||
      !are_equal(y.dimension(-1), match.input(0).dimension(-1)) ||
      !are_equal(y.dimension(-2), match.input(0).dimension(-2))) {
    return {};
  }
  std::iter_swap(target.rbegin(), target.rbegin() + 1);
  return swap_last_axes(reshape(x, target, Zero::KeepsSize));
}

RuleResult skip_merging_of_axes(RuleMatch& match) {
  const Expr swapped = match.input(0);
  const Expr merged = operand(swapped, 0);
  if (permutation_of(made_by(swapped, "Transpose")) != Integers{0, 2, 1} || !is_reshaped(merged)) {
    return {};
  }
  const Expr x = operand(merged, 0);
  const Expr y = result_of(match);
  if (x.rank() < 2 || y.rank() < 2) {
    return {};
  }
  if (y.rank() != x.rank()) {
    return reshape_before_swapping(match, x);
  }
  for (int64_t axis = -x.rank(); axis < 0; ++axis) {
    const bool is_swapped = axis >= -2;
    const auto is_kept = [&](const Expr& later, int64_t place) {
      return are_equal(x.dimension(axis), later.dimension(place)) ||
             are_equal(stated_size(x, axis), stated_size(later, place));
    };
    if (!is_kept(y, is_swapped ? -3 - axis : axis) || (is_swapped && !is_kept(merged, axis))) {
      return {};
    }
  }
  return swap_last_axes(x);
}

}  // namespace

Rule merge_reshapes() {
  return {.name = "merge-reshapes",
          .pattern = OneOf{"Reshape", "Flatten", "Squeeze", "Unsqueeze"},
          .rewrite = merge_chain};
}

Rule transpose_in_place() {
  return {
      .name = "transpose-in-place", .pattern = OneOf{"Reshape"}, .rewrite = skip_merging_of_axes};
}

}  // namespace graftwork::rules
