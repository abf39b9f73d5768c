#include "analysis/shape_arithmetic.h"

#include <algorithm>
#include <utility>

#include "analysis/lazy_operators.h"
#include "internal/base/limits.h"

namespace graftwork::analysis {
namespace {

Dimension number(int64_t value) { return {.size = value}; }

std::optional<Elements> shape_of(const Node& node, const Inference& facts) {
  const std::optional<Elements>& shape = facts.fact(node.input(0)).type.shape;
  if (!shape) {
    return std::nullopt;
  }
  const auto rank = std::ssize(*shape);
  const auto bound = [&](std::string_view name, int64_t usual) {
    const int64_t axis = node.attribute_or(name, usual);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  return Elements(shape->begin() + start, shape->begin() + std::max(start, bound("end", rank)));
}

std::optional<Elements> gather(const Elements& list, const Elements& indices) {
  Elements result;
  for (const Dimension& index : indices) {
    if (!index.size || *index.size < -std::ssize(list) || *index.size >= std::ssize(list)) {
      return std::nullopt;
    }
    result.push_back(list[*index.size < 0 ? *index.size + std::ssize(list) : *index.size]);
  }
  return result;
}

std::optional<Elements> slice(const Node& node, const Elements& list, const Inference& facts) {
  const std::optional<StridedView> view = slice_view(node, {std::ssize(list)}, facts);
  if (!view) {
    return std::nullopt;
  }
  Elements result;
  for (int64_t index = 0; index < view->shape[0]; ++index) {
    result.push_back(list.at(view->first + index * view->strides[0]));
  }
  return result;
}

Dimension calculate(const Node& node, int64_t left, int64_t right) {
  int64_t result = 0;
  if (node.is("Div")) {
    return right > 0 ? number(left / right) : Dimension();
  }
  const bool overflows = (node.is("Add") && __builtin_add_overflow(left, right, &result)) ||
                         (node.is("Sub") && __builtin_sub_overflow(left, right, &result)) ||
                         (node.is("Mul") && __builtin_mul_overflow(left, right, &result));
  return overflows ? Dimension() : number(result);
}

Dimension combine(const Node& node, const Dimension& left, const Dimension& right,
                  SizeAlgebra& algebra) {
  if (node.is("Equal")) {
    const bool differ = (left.size && right.size) ||
                        (is_not_negative(left) && right.size.value_or(0) < 0) ||
                        (is_not_negative(right) && left.size.value_or(0) < 0);
    const bool equal = are_equal(left, right);
    return equal || differ ? number(equal ? 1 : 0) : Dimension();
  }
  if (left.size && right.size) {
    return calculate(node, *left.size, *right.size);
  }
  if (node.is("Add")) {
    return algebra.add(left, right);
  }
  if (node.is("Sub")) {
    return algebra.subtract(left, right);
  }
  if (node.is("Mul")) {
    return algebra.multiply(left, right);
  }
  // Div rounds towards zero.
  return is_not_negative(left) || right.size == 1 ? algebra.divide(left, right) : Dimension();
}

/// Inference has checked that the operands broadcast.
Elements apply_to_each(const Node& node, const std::vector<Elements>& operands,
                       SizeAlgebra& algebra) {
  size_t length = 1;
  for (const Elements& operand : operands) {
    length = operand.size() == 1 ? length : operand.size();
  }
  Elements result;
  for (size_t index = 0; index < length; ++index) {
    const auto at = [&](size_t slot) {
      return operands.at(slot).at(operands.at(slot).size() == 1 ? 0 : index);
    };
    if (!node.is("Where")) {
      result.push_back(combine(node, at(0), at(1), algebra));
    } else {
      result.push_back(at(0).size ? at(at(0).size != 0 ? 1 : 2) : Dimension());
    }
  }
  return result;
}

/// Numbers take the new type's range now, so that later steps see what a runtime would.
Elements in_type(Elements elements, DType dtype) {
  for (Dimension& element : elements) {
    if (dtype == DType::Bool) {
      element = element.size ? number(*element.size != 0 ? 1 : 0) : Dimension();
    } else if (dtype == DType::Int32 && element.size) {
      element = number(static_cast<int32_t>(*element.size));
    }
  }
  return elements;
}

std::optional<Elements> compute_from_lists(const Node& node, const std::vector<Elements>& operands,
                                           SizeAlgebra& algebra) {
  if (node.is("Gather")) {
    return gather(operands.at(0), operands.at(1));
  }
  if (node.is("Concat")) {
    Elements joined;
    for (const Elements& operand : operands) {
      joined.insert(joined.end(), operand.begin(), operand.end());
    }
    return joined;
  }
  if (node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Div") || node.is("Equal") ||
      node.is("Where")) {
    return node.attributes().empty() ? std::optional(apply_to_each(node, operands, algebra))
                                     : std::nullopt;
  }
  return std::nullopt;
}

/// The product of `sizes` over that of `others`.
Dimension quotient(Elements sizes, Elements others, SizeAlgebra& algebra) {
  std::erase_if(others, [&](const Dimension& other) {
    const auto same =
        std::ranges::find_if(sizes, [&](const Dimension& size) { return are_equal(size, other); });
    const bool cancels = same != sizes.end() && other.size != 0;
    if (cancels) {
      sizes.erase(same);
    }
    return cancels;
  });
  const Dimension whole = algebra.product(sizes);
  const Dimension known = algebra.product(others);
  if (whole.size && known.size) {
    const bool divides = *known.size != 0 && *whole.size % *known.size == 0;
    return divides ? number(*whole.size / *known.size) : Dimension();
  }
  return algebra.divide(whole, known);
}

}  // namespace

bool is_list_of_integers(const ValueType& type) {
  const bool is_whole =
      type.dtype == DType::Int64 || type.dtype == DType::Int32 || type.dtype == DType::Bool;
  const std::optional<Shape> shape = is_whole ? type.fixed_shape() : std::nullopt;
  return shape && (shape->empty() ||
                   (shape->size() == 1 && std::cmp_less_equal(shape->front(), limits::kRank)));
}

std::optional<Elements> elements_of(const Fact& fact) {
  if (fact.elements || !is_list_of_integers(fact.type)) {
    return fact.elements;
  }
  if (!fact.constant) {
    return Elements(count_elements(fact.type.fixed_shape().value_or(Shape())));
  }
  Elements elements;
  if (fact.type.dtype == DType::Bool) {
    for (const double value : fact.constant->leading_numbers(limits::kRank)) {
      elements.push_back(number(value != 0 ? 1 : 0));
    }
  } else {
    std::ranges::transform(fact.constant->leading_integers(limits::kRank),
                           std::back_inserter(elements), number);
  }
  return elements;
}

std::optional<Elements> compute_elements(const Node& node, const Inference& facts,
                                         SizeAlgebra& algebra) {
  if (node.is("Shape")) {
    return shape_of(node, facts);
  }
  if (node.is("Size")) {
    const std::optional<Elements>& shape = facts.fact(node.input(0)).type.shape;
    return Elements{shape ? algebra.product(*shape) : algebra.new_symbol()};
  }
  std::optional<Elements> result = elements_of(facts.fact(node.input(0)));
  if (result && node.is("Slice")) {
    result = slice(node, *result, facts);
  } else if (result && node.is("ReduceProd")) {
    const bool may_do_nothing = node.attribute_or<int64_t>("noop_with_empty_axes", 0) != 0;
    result = may_do_nothing ? std::nullopt : std::optional(Elements{algebra.product(*result)});
  } else if (result && !only_reshapes(node) && !node.is("Cast")) {
    std::vector<Elements> operands;
    for (const Value* const input : node.inputs()) {
      std::optional<Elements> operand = elements_of(facts.fact(input));
      if (!operand) {
        return std::nullopt;
      }
      operands.push_back(std::move(*operand));
    }
    result = compute_from_lists(node, operands, algebra);
  }
  return result ? std::optional(in_type(*result, facts.fact(node.output(0)).type.dtype)) : result;
}

void refine_reshape(const Node& reshape, const Inference& facts, bool symbols_may_be_zero,
                    SizeAlgebra& algebra, ValueType& result) {
  const std::optional<Elements> target = elements_of(facts.fact(reshape.input(1)));
  const std::optional<Elements>& sizes = facts.fact(reshape.input(0)).type.shape;
  if (!target || result.fixed_shape()) {
    return;
  }
  const bool zero_copies = reshape.attribute_or<int64_t>("allowzero", 0) == 0;
  Elements shape;
  for (const Dimension& element : *target) {
    const Dimension copied =
        sizes && shape.size() < sizes->size() ? (*sizes)[shape.size()] : Dimension();
    const bool may_copy_another = symbols_may_be_zero && zero_copies && !element.size &&
                                  (!sizes || shape.size() < sizes->size()) &&
                                  !are_equal(element, copied);
    const Dimension& size = zero_copies && element.size == 0 ? copied : element;
    if (is_not_negative(size)) {
      shape.push_back(may_copy_another ? algebra.unless_zero(size, copied) : size);
    } else if (!symbols_may_be_zero && !size.symbol.empty()) {
      shape.push_back(SizeAlgebra::as_size(size));
    } else {
      // It keeps its name for declarations, where names bind no runtime.
      shape.push_back(algebra.new_symbol(name_of(size)));
    }
  }
  const auto free = std::ranges::find(*target, std::optional<int64_t>(-1), &Dimension::size);
  if (sizes && free != target->end()) {
    Elements others = shape;
    others.erase(others.begin() + (free - target->begin()));
    if (const Dimension size = quotient(*sizes, others, algebra); is_not_negative(size)) {
      shape[free - target->begin()] = size;
    }
  }
  result.shape = std::move(shape);
}

}  // namespace graftwork::analysis
