#include <algorithm>

#include "internal/analysis/shapes.h"
#include "internal/surgery/rules.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;
using Dimensions = std::vector<Dimension>;

std::optional<Integers> static_target(const Dimensions& target, const Dimensions& sizes,
                                      bool zero_is_a_size) {
  const auto positive_sizes = std::ranges::count_if(
      target, [](const Dimension& element) { return element.size.value_or(0) > 0; });
  Integers numbers;
  for (const Dimension& element : target) {
    const size_t axis = numbers.size();
    if (element.size && !(zero_is_a_size && element.size == 0)) {
      numbers.push_back(*element.size);
    } else if (axis < sizes.size() && are_equal(element, sizes[axis])) {
      numbers.push_back(0);
    } else if (!element.symbol.empty() && positive_sizes + 1 == std::ssize(target)) {
      numbers.push_back(-1);  // Beside a symbol it would fail on an empty tensor.
    } else {
      return std::nullopt;
    }
  }
  return numbers;
}

RuleResult with_static_target(RuleMatch& match) {
  const Node& node = match.root();
  const std::optional<Dimensions>& target = match.fact(node.input(1)).elements;
  if (!target) {
    return {};
  }
  const std::optional<Integers> numbers =
      static_target(*target, match.fact(node.input(0)).type.shape.value_or(Dimensions()),
                    node.attribute_or<int64_t>("allowzero", 0) != 0);
  if (!numbers) {
    return {};
  }
  const Expr shape = match.builder().constant(Tensor::from_integers(*numbers),
                                              node.input(1)->name() + "_constant");
  return match.root_with({match.input(0), shape}, {{.name = "allowzero"}});
}

RuleResult equal_operand(RuleMatch& match) {
  const Node& node = match.root();
  const Fact& result = match.fact(node.output(0));
  if (!result.elements || node.is("Identity") || node.outputs().size() != 1) {
    return {};
  }
  for (const Expr& input : match.inputs()) {
    const Fact& operand = match.fact(input.value());
    if (operand.type.dtype == result.type.dtype &&
        are_equal(operand.type.shape, result.type.shape) &&
        are_equal(operand.elements, result.elements)) {
      return input;
    }
  }
  return {};
}

}  // namespace

Rule make_reshape_static() {
  return {
      .name = "make-reshape-static", .pattern = OneOf{"Reshape"}, .rewrite = with_static_target};
}

Rule forward_equal_shape() {
  return {.name = "forward-equal-shape", .pattern = AnyNode(), .rewrite = equal_operand};
}

}  // namespace graftwork::rules
