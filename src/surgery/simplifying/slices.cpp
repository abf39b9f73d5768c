#include <algorithm>
#include <map>

#include "internal/analysis/shapes.h"
#include "internal/surgery/queries.h"
#include "internal/surgery/simplifications.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

// Merging without end would make a chain of Concats quadratic.
constexpr size_t kMostConcatenatedParts = 64;

struct Bounds {
  int64_t start = 0;
  int64_t end = 0;
  int64_t step = 1;

  bool counts_from_front() const { return start >= 0 && end >= 0 && step == 1; }
};

/// By axis; nothing unless a Slice with constant bounds makes `y`.
std::optional<std::map<int64_t, Bounds>> bounds_of(const Expr& y) {
  if (made_by(y, "Slice") == nullptr) {
    return std::nullopt;
  }
  const auto starts = constant_list(y, 1, "starts");
  const auto ends = constant_list(y, 2, "ends");
  const auto axes = constant_list(y, 3, "axes");
  const auto steps = constant_list(y, 4, "steps");
  if (!starts || !ends || !axes || !steps || starts->size() != ends->size()) {
    return std::nullopt;
  }
  std::map<int64_t, Bounds> bounds;
  for (int64_t index = 0; index < std::ssize(*starts); ++index) {
    const int64_t axis = index < std::ssize(*axes) ? (*axes)[index] : index;
    bounds[axis < 0 ? axis + y.rank() : axis] = {(*starts)[index], (*ends)[index],
                                                 index < std::ssize(*steps) ? (*steps)[index] : 1};
  }
  return bounds;
}

RuleResult slice_once(RuleMatch& match) {
  const Expr y = result_of(match);
  const Expr x = match.input(0);
  const auto steps = constant_list(y, 4, "steps");
  if (steps && std::ranges::count(*steps, 1) == std::ssize(*steps) &&
      are_equal(x.type().shape, y.type().shape)) {
    return x;
  }
  const auto second = bounds_of(y);
  auto both = bounds_of(x);
  if (!second || !both) {
    return {};
  }
  for (const auto& [axis, later] : *second) {
    const auto [entry, is_new] = both->emplace(axis, later);
    Bounds& earlier = entry->second;
    if (!is_new && !(earlier.counts_from_front() && later.counts_from_front())) {
      return {};
    }
    const auto shifted = [from = earlier.start](int64_t place) {
      return place > INT64_MAX - from ? INT64_MAX : from + place;
    };
    earlier =
        is_new ? later : Bounds{shifted(later.start), std::min(earlier.end, shifted(later.end))};
  }
  std::array<Integers, 4> lists;
  for (const auto& [axis, bounds] : *both) {
    const std::array numbers = {bounds.start, bounds.end, axis, bounds.step};
    for (size_t index = 0; index < lists.size(); ++index) {
      lists.at(index).push_back(numbers.at(index));
    }
  }
  const auto& [starts, ends, axes, strides] = lists;
  if (!match.input(1).is_given()) {
    return match.root_with({operand(x, 0)}, {{"starts", starts}, {"ends", ends}, {"axes", axes}});
  }
  return match.root_with(
      {operand(x, 0), x.ints(starts), x.ints(ends), x.ints(axes), x.ints(strides)});
}

RuleResult concatenate_once(RuleMatch& match) {
  const auto axis = match.root().attribute_or<int64_t>("axis", 1);
  Exprs parts;
  bool is_changed = false;
  for (const Expr& part : match.inputs()) {
    const Node* const inner = has_one_use(part) ? made_by(part, "Concat") : nullptr;
    if (inner != nullptr && inner->attribute_or<int64_t>("axis", 1) == axis &&
        inner->inputs().size() < kMostConcatenatedParts) {
      std::ranges::copy(match.builder().exprs(inner->inputs()), std::back_inserter(parts));
      is_changed = true;
    } else if (part.has_rank() && axis >= -part.rank() && axis < part.rank() &&
               part.size(axis) == 0) {
      is_changed = true;
    } else {
      parts.push_back(part);
    }
  }
  if (parts.size() == 1) {
    return parts.front();
  }
  return is_changed && !parts.empty() ? match.root_with(parts) : RuleResult();
}

/// The input of a Concat that is that one element.
Expr part_with(const Dimension& element, const Exprs& lists) {
  for (const Expr& list : lists) {
    const Node* const concat = made_by(list, "Concat");
    for (Value* const part : concat != nullptr ? concat->inputs() : std::span<Value* const>()) {
      if (are_equal(list.builder().fact(part).elements, std::vector{element})) {
        return list.builder().expr(part);
      }
    }
  }
  return {};
}

RuleResult take_sizes_directly(RuleMatch& match) {
  const Expr y = result_of(match);
  const Expr x = match.input(0);
  const auto& elements = match.fact(y.value()).elements;
  if (!elements || y.dtype() != DType::Int64) {
    return {};
  }
  if (match.root().is("Unsqueeze")) {
    const bool is_picked = made_by(x, "Gather") != nullptr && has_one_use(x) && x.rank() == 0;
    return is_picked ? gather(operand(x, 0), x.ints({operand(x, 1).integer()})) : RuleResult();
  }
  Exprs parts;
  for (const Dimension& element : *elements) {
    parts.push_back(element.size ? x.ints({*element.size}) : part_with(element, match.inputs()));
    if (!parts.back().is_given() || parts.back().dtype() != DType::Int64) {
      return {};
    }
  }
  if (y.rank() == 0) {
    return made_by(parts.at(0), "Unsqueeze") != nullptr ? operand(parts[0], 0) : RuleResult();
  }
  return concat(parts);
}

}  // namespace

Rule merge_slices() {
  return {.name = "merge-slices", .pattern = OneOf{"Slice"}, .rewrite = slice_once};
}

Rule merge_concats() {
  return {.name = "merge-concats", .pattern = OneOf{"Concat"}, .rewrite = concatenate_once};
}

Rule shorten_size_arithmetic() {
  return {.name = "shorten-size-arithmetic",
          .pattern = OneOf{"Unsqueeze", "Gather", "Slice", "Where"},
          .rewrite = take_sizes_directly};
}

}  // namespace graftwork::rules
