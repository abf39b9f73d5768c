#include "internal/rewrite/expr.h"

#include <fmt/format.h>

#include <numeric>

#include "internal/rewrite/builder.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork::rewrite {
namespace {

constexpr size_t kLongestList = size_t{1} << 20;

Tensor require_constant(const Expr& x) {
  const std::optional<Tensor> tensor = x.constant();
  if (!tensor || tensor->element_count() > kLongestList) {
    throw Error(kNotStatic, "needs the value of an input that is computed");
  }
  return *tensor;
}

}  // namespace

Error unsupported(const std::string& cause) { return {ErrorCode::Unsupported, cause}; }

Builder& Expr::builder() const {
  if (builder_ == nullptr) {
    throw unsupported("reads a tensor that is missing");
  }
  return *builder_;
}

const ValueType& Expr::type() const { return builder().fact(value_).type; }

std::optional<Tensor> Expr::constant() const { return builder().fact(value_).constant; }

std::optional<int64_t> Expr::size(int64_t axis) const {
  const auto& shape = type().shape;
  return shape ? shape->at(this->axis(axis)).size : std::nullopt;
}

std::optional<int64_t> Expr::element(size_t index) const {
  const Fact& fact = builder().fact(value_);
  if (fact.constant && index < fact.constant->element_count()) {
    return integers().at(index);
  }
  return fact.elements && index < fact.elements->size() ? fact.elements->at(index).size
                                                        : std::nullopt;
}

int64_t Expr::rank() const {
  const auto& shape = type().shape;
  if (!shape) {
    throw Error(kNotStatic, "needs the rank of an input");
  }
  return std::ssize(*shape);
}

Dimension Expr::dimension(int64_t axis) const {
  const int64_t index = this->axis(axis);
  const auto& shape = type().shape;
  return shape ? (*shape)[index] : Dimension();
}

int64_t Expr::fixed_size(int64_t axis) const {
  const std::optional<int64_t> known = size(axis);
  if (!known) {
    throw Error(kNotStatic, fmt::format("needs a fixed size on axis {} of {}", axis,
                                        format_type(declarable(type()))));
  }
  return *known;
}

int64_t Expr::axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("names axis {} of a tensor of rank {}", axis, rank()));
  }
  return axis < 0 ? axis + rank() : axis;
}

Integers Expr::integers() const {
  return cast_tensor(require_constant(*this), DType::Int64).leading_integers(kLongestList);
}

int64_t Expr::integer() const {
  return reshape_tensor(cast_tensor(require_constant(*this), DType::Int64), {})
      .leading_integers(1)
      .front();
}

double Expr::number() const {
  return reshape_tensor(require_constant(*this), {}).leading_numbers(1).front();
}

Expr Expr::like(double number) const { return builder().scalar(number, dtype()); }

Expr Expr::ints(const Integers& numbers) const {
  return builder().constant(Tensor::from_integers(numbers));
}

Expr Expr::scalar(int64_t number) const {
  return builder().constant(reshape_tensor(Tensor::from_integers(std::vector{number}), {}));
}

Exprs ops(const std::string& type, size_t output_count, const Exprs& inputs,
          const Attributes& attributes) {
  return inputs.at(0).builder().add({.type = type}, inputs, attributes, output_count);
}

Expr op(const std::string& type, const Exprs& inputs, const Attributes& attributes) {
  return ops(type, 1, inputs, attributes).front();
}

Expr with_shape(const Expr& x, const Shape& shape) {
  x.builder().refine_shape(x, shape);
  return x;
}

Shape partial_shape(const Expr& x) {
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(x.size(axis).value_or(-1));
  }
  return shape;
}

Integers axes_between(int64_t first, int64_t end) {
  Integers axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace graftwork::rewrite
