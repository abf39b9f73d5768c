#include "internal/surgery/queries.h"

#include <algorithm>

#include "internal/formats/onnx/schema.h"

namespace graftwork::rules {
namespace {

constexpr uint64_t kLargestUniformConstant = 4096;
constexpr int kLongestChainOfScales = 8;

std::optional<double> common_element(const Tensor& tensor) {
  if (!is_real(tensor.dtype()) || !tensor.is_readable() || tensor.element_count() == 0 ||
      tensor.element_count() > kLargestUniformConstant) {
    return std::nullopt;
  }
  const std::vector<double> numbers = tensor.leading_numbers(kLargestUniformConstant);
  return std::ranges::count(numbers, numbers.front()) == std::ssize(numbers)
             ? std::optional(numbers.front())
             : std::nullopt;
}

}  // namespace

const Node* made_by(const Expr& x, std::string_view type) {
  const Node* const node = x.is_given() ? x.value()->producer() : nullptr;
  // Before opset 7, arithmetic broadcast in a way of its own.
  return node != nullptr && node->is(type) && !names_a_plugin(*node) &&
                 node->attribute("broadcast") == nullptr
             ? node
             : nullptr;
}

Expr operand(const Expr& x, size_t slot) {
  const Node* const node = x.is_given() ? x.value()->producer() : nullptr;
  return node != nullptr ? x.builder().expr(node->input(slot)) : Expr();
}

std::vector<std::pair<Expr, Expr>> either_order(const Expr& x, std::string_view type) {
  if (made_by(x, type) == nullptr || !operand(x, 0).is_given() || !operand(x, 1).is_given()) {
    return {};
  }
  return {{operand(x, 0), operand(x, 1)}, {operand(x, 1), operand(x, 0)}};
}

bool has_one_use(const Expr& x) { return x.is_given() && x.value()->uses().size() == 1; }

Expr only_successor(const Expr& x) {
  const Node* const user = has_one_use(x) ? x.value()->uses().front().node : nullptr;
  return user != nullptr && &user->graph() == &x.value()->graph()
             ? x.builder().expr(user->output(0))
             : Expr();
}

std::optional<double> scalar_beside(const Expr& constant, const Expr& x) {
  const std::optional<Tensor> tensor = constant.is_given() ? constant.constant() : std::nullopt;
  if (!tensor || tensor->element_count() != 1 || !x.is_given() ||
      std::ssize(tensor->shape()) > (x.has_rank() ? x.rank() : 0)) {
    return std::nullopt;
  }
  return common_element(*tensor);
}

std::optional<double> uniform_value(const Expr& x) {
  if (const Node* const fill = made_by(x, "ConstantOfShape")) {
    return fill->attribute("value") != nullptr
               ? common_element(fill->attribute_or("value", Constant()).tensor)
               : 0;
  }
  const Expr source = made_by(x, "Expand") != nullptr ? operand(x, 0) : x;
  const std::optional<Tensor> tensor = source.is_given() ? source.constant() : std::nullopt;
  return tensor ? common_element(*tensor) : std::nullopt;
}

std::optional<rewrite::Integers> constant_list(const Expr& x, size_t slot, std::string_view name) {
  const Expr list = operand(x, slot);
  if (!list.is_given()) {
    return x.value()->producer()->attribute_or(name, rewrite::Integers());
  }
  return list.constant() ? std::optional(list.integers()) : std::nullopt;
}

Scaled without_scale(const Expr& y) {
  Scaled scaled = {y};
  for (int step = 0; step < kLongestChainOfScales; ++step) {
    const Expr left = operand(scaled.x, 0);
    const Expr right = operand(scaled.x, 1);
    const bool divides = made_by(scaled.x, "Div") != nullptr;
    if ((!divides && made_by(scaled.x, "Mul") == nullptr) || !scaled.x.is_float()) {
      break;
    }
    if (const std::optional<double> factor = scalar_beside(right, left)) {
      scaled = {left, divides ? scaled.factor / *factor : scaled.factor * *factor};
    } else if (const std::optional<double> first = scalar_beside(left, right); first && !divides) {
      scaled = {right, scaled.factor * *first};
    } else {
      break;
    }
  }
  return scaled;
}

Expr result_of(const rewrite::RuleMatch& match) {
  return match.builder().expr(match.root().output(0));
}

}  // namespace graftwork::rules
