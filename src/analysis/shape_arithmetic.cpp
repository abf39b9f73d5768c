#include "analysis/shape_arithmetic.h"

#include <algorithm>
#include <utility>

#include "analysis/lazy_operators.h"
#include "internal/base/limits.h"

namespace graftwork::analysis {
namespace {

Dimension number(int64_t value) { return {.size = value}; }

bool is_not_negative(const Dimension& element) {
  return element.size ? *element.size >= 0 : !element.symbol.empty();
}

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
                  const std::function<Dimension()>& new_symbol) {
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
  const int64_t neutral = node.is("Add") || node.is("Sub") ? 0 : 1;
  if (right.size == neutral) {
    return left;
  }
  if (left.size == neutral && (node.is("Add") || node.is("Mul"))) {
    return right;
  }
  return !node.is("Sub") && is_not_negative(left) && is_not_negative(right) ? new_symbol()
                                                                            : Dimension();
}

/// Inference has checked that the operands broadcast.
Elements apply_to_each(const Node& node, const std::vector<Elements>& operands,
                       const std::function<Dimension()>& new_symbol) {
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
      result.push_back(combine(node, at(0), at(1), new_symbol));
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
                                           const std::function<Dimension()>& new_symbol) {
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
    return node.attributes().empty() ? std::optional(apply_to_each(node, operands, new_symbol))
                                     : std::nullopt;
  }
  return std::nullopt;
}

/// The product of `sizes` over that of `others`, if it is a number or one symbol.
std::optional<Dimension> quotient(Elements sizes, const Elements& others) {
  int64_t divisor = 1;
  for (const Dimension& other : others) {
    const auto same =
        std::ranges::find_if(sizes, [&](const Dimension& size) { return are_equal(size, other); });
    if (same != sizes.end() && other.size != 0) {
      sizes.erase(same);
    } else if (!other.size || __builtin_mul_overflow(divisor, *other.size, &divisor)) {
      return std::nullopt;
    }
  }
  int64_t product = 1;
  Elements symbols;
  for (const Dimension& size : sizes) {
    if (!size.size) {
      symbols.push_back(size);
    } else if (__builtin_mul_overflow(product, *size.size, &product)) {
      return std::nullopt;
    }
  }
  if (symbols.empty() && divisor != 0 && product % divisor == 0) {
    return number(product / divisor);
  }
  return symbols.size() == 1 && product == divisor ? std::optional(symbols.front()) : std::nullopt;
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
                                         const std::function<Dimension()>& new_symbol) {
  if (node.is("Shape")) {
    return shape_of(node, facts);
  }
  if (node.is("Size")) {
    const std::optional<Shape> shape = facts.fact(node.input(0)).type.fixed_shape();
    int64_t count = 1;
    const bool is_known = shape && std::ranges::none_of(*shape, [&](int64_t size) {
                            return __builtin_mul_overflow(count, size, &count);
                          });
    return Elements{is_known ? number(count) : new_symbol()};
  }
  std::optional<Elements> result = elements_of(facts.fact(node.input(0)));
  if (result && node.is("Slice")) {
    result = slice(node, *result, facts);
  } else if (result && !only_reshapes(node) && !node.is("Cast")) {
    std::vector<Elements> operands;
    for (const Value* const input : node.inputs()) {
      std::optional<Elements> operand = elements_of(facts.fact(input));
      if (!operand) {
        return std::nullopt;
      }
      operands.push_back(std::move(*operand));
    }
    result = compute_from_lists(node, operands, new_symbol);
  }
  return result ? std::optional(in_type(*result, facts.fact(node.output(0)).type.dtype)) : result;
}

void refine_range(const Node& range, const Inference& facts, ValueType& result) {
  const auto operand = [&](size_t slot) {
    const Elements elements = elements_of(facts.fact(range.input(slot))).value_or(Elements());
    return elements.size() == 1 ? elements.front() : Dimension();
  };
  if (operand(0).size == 0 && operand(2).size == 1 && !operand(1).symbol.empty()) {
    result.shape = {operand(1)};
  }
}

void refine_reshape(const Node& reshape, const Inference& facts, bool symbols_may_be_zero,
                    const std::function<Dimension(const std::string&)>& new_symbol,
                    ValueType& result) {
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
    if (is_not_negative(size) && !may_copy_another) {
      shape.push_back(size);
    } else {
      // It keeps its name for declarations, where names bind no runtime.
      const Elements named = declarable({.shape = Elements{size}}).shape.value_or(Elements(1));
      shape.push_back(new_symbol(named.front().symbol));
    }
  }
  const auto free = std::ranges::find(*target, std::optional<int64_t>(-1), &Dimension::size);
  if (sizes && free != target->end()) {
    Elements others = shape;
    others.erase(others.begin() + (free - target->begin()));
    if (const std::optional<Dimension> size = quotient(*sizes, others)) {
      shape[free - target->begin()] = *size;
    }
  }
  result.shape = std::move(shape);
}

}  // namespace graftwork::analysis
