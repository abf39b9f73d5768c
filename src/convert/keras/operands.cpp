#include "convert/keras/operands.h"

#include <fmt/format.h>

#include <algorithm>

#include "convert/rules.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {

Expr to_float(const Expr& x) { return cast(x, DType::Float32); }

void require_float(const Expr& x) {
  if (x.dtype() != DType::Float32) {
    throw unsupported(
        fmt::format("it is given {}, but is supported for float32", name_of(x.dtype())));
  }
}

void require_rank(const Expr& x, int64_t rank) {
  if (x.rank() != rank) {
    throw unsupported(fmt::format("it is given {}, but is supported for {} axes",
                                  format_type(declarable(x.type())), rank));
  }
}

Integers sorted_axes(const Expr& x, const Integers& axes) {
  Integers result;
  for (const int64_t axis : axes) {
    result.push_back(x.axis(axis));
  }
  std::ranges::sort(result);
  if (std::ranges::adjacent_find(result) != result.end()) {
    throw unsupported("it names an axis twice");
  }
  return result;
}

Integers from_the_front(const Expr& x, Integers axes) {
  std::ranges::for_each(axes, [&](int64_t& axis) { axis = x.axis(axis); });
  return axes;
}

Expr swapped(const Expr& x, int64_t one, int64_t other) {
  Integers order = axes_between(0, x.rank());
  std::swap(order[x.axis(one)], order[x.axis(other)]);
  return transpose(x, order);
}

Expr with_axes_last(const Expr& x, const Integers& axes) {
  const Integers last = from_the_front(x, axes);
  Integers order = axes_between(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return std::ranges::count(last, axis) != 0; });
  order.insert(order.end(), last.begin(), last.end());
  return transpose(x, order);
}

Expr quarter_turned(Expr x, int64_t turns, const Integers& plane) {
  const Integers axes = from_the_front(x, plane);
  for (turns &= 3; turns > 0; --turns) {
    x = swapped(flip(x, {axes.at(1)}), axes[0], axes[1]);
  }
  return x;
}

Expr reduce_any(const Expr& x, const Integers& axes, bool keeps_axes) {
  return cast(reduce("ReduceSum", to_float(x), axes, keeps_axes), DType::Bool);
}

Expr tensorflow(const std::string& type, const Exprs& inputs, const Attributes& attributes) {
  const Expr result = convert::apply_rule_for(type, inputs, attributes).front();
  const bool was_widened = result.dtype() == DType::Float64 &&
                           inputs.front().dtype() == DType::Float32 && type != "Bitcast";
  return was_widened ? to_float(result) : result;
}

Tensor filled(const Shape& shape, double value) {
  return broadcast_tensor(Tensor::from_numbers(DType::Float32, {}, std::vector{value}), shape);
}

}  // namespace graftwork::keras
