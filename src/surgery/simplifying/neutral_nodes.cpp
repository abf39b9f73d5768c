#include <algorithm>

#include "internal/analysis/shapes.h"
#include "internal/graph/operators.h"
#include "internal/surgery/queries.h"
#include "internal/surgery/simplifications.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

/// Whether the root's other inputs leave the shape of `x` as it is.
bool decides_the_shape(const RuleMatch& match, const Expr& x) {
  const auto is_harmless = [&](const Expr& input) {
    return input.value() == x.value() || (input.has_rank() && input.rank() == 0);
  };
  return are_equal(x.type().shape, result_of(match).type().shape) ||
         std::ranges::all_of(match.inputs(), is_harmless);
}

RuleResult without_neutral_operand(const RuleMatch& match) {
  const Node& node = match.root();
  const double neutral = is_one_of(node, {"Add", "Sub", "Or"}) ? 0 : 1;
  const bool commutes = is_one_of(node, {"Add", "Mul", "And", "Or"});
  for (const auto& [x, other] : either_order(result_of(match), node.op.type)) {
    if ((commutes || x.value() == node.input(0)) && uniform_value(other) == neutral &&
        decides_the_shape(match, x)) {
      return x;
    }
  }
  return {};
}

bool has_only(const RuleMatch& match, std::string_view attribute, int64_t number) {
  const auto list = constant_list(result_of(match), 1, attribute);
  return list && !list->empty() && std::ranges::count(*list, number) == std::ssize(*list);
}

bool hands_on_its_input(const RuleMatch& match) {
  const Node& node = match.root();
  if (node.is("Dropout")) {
    return match.builder().opset() >= 7 &&
           (!match.input(2).is_given() || uniform_value(match.input(2)) == 0);
  }
  if (node.is("Split")) {
    return node.outputs().size() == 1 &&
           are_equal(match.input(0).type().shape, result_of(match).type().shape);
  }
  if (node.is("Pad")) {
    return has_only(match, "pads", 0);
  }
  if (node.is("Tile")) {
    return node.inputs().size() == 2 && has_only(match, "", 1);
  }
  return node.inputs().size() == 1;
}

RuleResult bypass_neutral_node(RuleMatch& match) {
  const Node& node = match.root();
  const Expr x = match.input(0);
  if (node.is("Where")) {
    const std::optional<double> condition = uniform_value(x);
    const Expr chosen = match.input(condition == 0 ? 2 : 1);
    return condition && decides_the_shape(match, chosen) ? chosen : RuleResult();
  }
  if (node.is("Not") || node.is("Neg")) {
    return made_by(x, node.op.type) != nullptr ? operand(x, 0) : RuleResult();
  }
  if (is_one_of(node, {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or"})) {
    return without_neutral_operand(match);
  }
  return hands_on_its_input(match) ? x : RuleResult();
}

/// The bits of a float's significand, or of an integer's magnitude; 0 for the rare types.
int precision_of(DType dtype) {
  switch (dtype) {
    case DType::BFloat16:
      return 8;
    case DType::Float16:
      return 11;
    case DType::Float32:
      return 24;
    case DType::Float64:
      return 53;
    case DType::Bool:
      return 1;
    default:
      const int sign_bits = kind_of(dtype) == DTypeKind::Signed ? 1 : 0;
      return is_integer(dtype) && bits_of(dtype) >= 8 ? static_cast<int>(bits_of(dtype)) - sign_bits
                                                      : 0;
  }
}

bool holds_all_of(DType wide, DType narrow) {
  const bool is_float = kind_of(wide) == DTypeKind::Float;
  if (kind_of(narrow) == DTypeKind::Float && (!is_float || bits_of(wide) <= bits_of(narrow))) {
    return false;
  }
  const bool keeps_sign =
      kind_of(narrow) != DTypeKind::Signed || is_float || kind_of(wide) == DTypeKind::Signed;
  return keeps_sign && precision_of(narrow) != 0 && precision_of(wide) >= precision_of(narrow);
}

RuleResult cast_once(RuleMatch& match) {
  const Expr middle = match.input(0);
  const DType to = result_of(match).dtype();
  if (match.root().is("CastLike")) {
    return precision_of(to) != 0 ? cast(middle, to) : RuleResult();
  }
  const Expr x = made_by(middle, "Cast") != nullptr ? operand(middle, 0) : Expr();
  if (!x.is_given() || precision_of(to) == 0 || !holds_all_of(middle.dtype(), x.dtype())) {
    return {};
  }
  // An integer that is too large wraps, and a float need not.
  const bool may_overflow =
      is_integer(x.dtype()) && middle.is_float() && is_integer(to) && !holds_all_of(to, x.dtype());
  return may_overflow ? RuleResult() : cast(x, to);
}

}  // namespace

Rule remove_neutral_node() {
  return {.name = "remove-neutral-node",
          .pattern = OneOf{"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Not", "Neg", "Where",
                           "Dropout", "Split", "Pad", "Tile", "Sum", "Mean", "Max", "Min"},
          .rewrite = bypass_neutral_node};
}

Rule merge_casts() {
  return {.name = "merge-casts", .pattern = OneOf{"Cast", "CastLike"}, .rewrite = cast_once};
}

}  // namespace graftwork::rules
