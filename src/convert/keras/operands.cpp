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
