#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/graph/node.h"

// The words in which TensorFlow's operators are written as ONNX. Each call adds nodes at once, with
// their types inferred, and throws if ONNX or ONNX Runtime cannot do it exactly.
namespace graftwork::convert {

class Builder;
class Expr;
struct ListInfo;

using Integers = std::vector<int64_t>;
using Exprs = std::vector<Expr>;
using Attributes = std::vector<Attribute>;

/// Why a node cannot be converted, in words that follow its name: "pools across channels".
Error unsupported(const std::string& cause);

/// A tensor of the ONNX graph that is being built. An empty one is an optional input left out.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, Value* value) : builder_(&builder), value_(value) {}

  bool is_given() const { return value_ != nullptr; }
  Builder& builder() const;
  Value* value() const { return value_; }

  const ValueType& type() const;
  DType dtype() const { return type().dtype; }
  bool is_float() const { return kind_of(dtype()) == DTypeKind::Float; }
  bool has_rank() const { return type().shape.has_value(); }

  /// Nothing unless it is fixed. A negative axis counts from the back, here and below.
  std::optional<int64_t> size(int64_t axis) const;

  /// Its value, if that is known while converting: of constants, fixed shapes and what they give.
  std::optional<Tensor> constant() const;

  /// One element of a list of integers such as a shape, if it is known though others may not be.
  std::optional<int64_t> element(size_t index) const;

  // These throw, saying what is missing, unless it is known while converting.
  int64_t rank() const;
  int64_t fixed_size(int64_t axis) const;
  int64_t axis(int64_t axis) const;  ///< Counted from the front.
  Integers integers() const;
  int64_t integer() const;
  double number() const;

  // New constants of the same graph.
  Expr like(double number) const;            ///< A scalar of this one's type.
  Expr ints(const Integers& numbers) const;  ///< An int64 vector.
  Expr scalar(int64_t number) const;         ///< An int64 scalar.

  /// For a TensorList or a TensorArray, which is an ONNX sequence: what is known of its elements.
  std::shared_ptr<ListInfo> list;

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
};

/// Any operator. A type that it has no kernel for is widened where that is exact, and narrowed
/// again.
Exprs ops(const std::string& type, size_t output_count, const Exprs& inputs,
          const Attributes& attributes = {});
Expr op(const std::string& type, const Exprs& inputs, const Attributes& attributes = {});

/// Tells inference a shape that it cannot find itself: -1 for a size that is not fixed.
Expr with_shape(const Expr& x, const Shape& shape);

/// -1 for each size that is not fixed. Throws if the rank is not.
Shape partial_shape(const Expr& x);

/// A tensor, or a number that takes the type of the other operand.
struct Operand {
  Operand(Expr tensor) : tensor(std::move(tensor)) {}
  Operand(double number) : number(number) {}

  Expr tensor;
  double number = 0;
};

Expr operator+(const Operand& left, const Operand& right);
Expr operator-(const Operand& left, const Operand& right);
Expr operator*(const Operand& left, const Operand& right);
Expr operator/(const Operand& left, const Operand& right);  ///< Integers round towards zero.
Expr operator-(const Expr& x);
Expr operator<(const Operand& left, const Operand& right);
Expr operator>(const Operand& left, const Operand& right);
Expr operator<=(const Operand& left, const Operand& right);
Expr operator>=(const Operand& left, const Operand& right);
Expr operator&(const Expr& left, const Expr& right);  ///< Of bools, as are the next two.
Expr operator|(const Expr& left, const Expr& right);
Expr operator!(const Expr& x);
Expr equal(const Operand& left, const Operand& right);
Expr maximum(const Operand& left, const Operand& right);
Expr minimum(const Operand& left, const Operand& right);
Expr where(const Expr& condition, const Operand& then, const Operand& otherwise);

/// The tensor itself if it has that type.
Expr cast(const Expr& x, DType dtype);
Expr as_int64(const Expr& x);

// Shapes and sizes are int64 vectors; a list of int32 is cast.
Expr shape_of(const Expr& x);
Expr size_of(const Expr& x, int64_t axis);  ///< A vector of one element.
Expr sizes_of(const Expr& x, int64_t first_axis, int64_t end_axis = INT64_MAX);
Expr as_vector(const Expr& x);
Expr as_scalar(const Expr& x);

/// As TensorFlow's: -1 takes what is left, and 0 is a size.
Expr reshape(const Expr& x, const Expr& shape);
Expr reshape(const Expr& x, const Integers& shape);
Expr transpose(const Expr& x, const Integers& permutation);
Expr swap_last_axes(const Expr& x);
Expr channels_first(const Expr& x, int64_t rank);
Expr channels_last(const Expr& x, int64_t rank);
Expr unsqueeze(const Expr& x, const Integers& axes);
Expr squeeze(const Expr& x, const Integers& axes);
Expr expand(const Expr& x, const Expr& shape);
Expr concat(const Exprs& parts, int64_t axis = 0);
Exprs split(const Expr& x, int64_t axis, size_t count);  ///< Into equal parts.
Expr slice(const Expr& x, int64_t axis, int64_t start, int64_t end = INT64_MAX, int64_t step = 1);
Expr gather(const Expr& x, const Expr& indices, int64_t axis = 0);

/// The index is a scalar, so the axis goes.
Expr take(const Expr& x, int64_t index, int64_t axis = 0);

/// 0, 1, 2 and so on below `count`, which has one element; as int64.
Expr iota(const Expr& count);

/// `type` is such as "ReduceSum". With no axes it does nothing.
Expr reduce(const std::string& type, const Expr& x, const Integers& axes, bool keeps_axes = false);

/// The numbers from `first` up to and without `end`.
Integers axes_between(int64_t first, int64_t end);

}  // namespace graftwork::convert
