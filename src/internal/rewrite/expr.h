#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/graph/node.h"

namespace graftwork::rewrite {

class Builder;
class Expr;

using Integers = std::vector<int64_t>;
using Exprs = std::vector<Expr>;
using Attributes = std::vector<Attribute>;

/// The code of the errors for a shape or a value that is only known when the model runs.
inline constexpr ErrorCode kNotStatic = ErrorCode::NotFound;

/// Why something cannot be built, in words that follow its name: "pools across channels".
Error unsupported(const std::string& cause);

/// A value of a graph, with the builder that computes on it. It is two pointers, valid while both
/// last. An empty one is an optional input left out.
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

  /// Nothing unless it is fixed. A negative axis counts from the back, here and in operators.h.
  std::optional<int64_t> size(int64_t axis) const;

  /// Its value, if that follows from constants and fixed shapes.
  std::optional<Tensor> constant() const;

  /// One element of a list of integers such as a shape, if it is known though others may not be.
  std::optional<int64_t> element(size_t index) const;

  // These throw `kNotStatic`, saying what is missing, unless it is known.
  int64_t rank() const;
  Dimension dimension(int64_t axis) const;
  int64_t fixed_size(int64_t axis) const;
  int64_t axis(int64_t axis) const;  ///< Counted from the front.
  Integers integers() const;
  int64_t integer() const;
  double number() const;

  // New constants of the same builder.
  Expr like(double number) const;            ///< A scalar of this one's type.
  Expr ints(const Integers& numbers) const;  ///< An int64 vector.
  Expr scalar(int64_t number) const;         ///< An int64 scalar.

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
};

/// Any standard operator, added by the builder of the first input.
Exprs ops(const std::string& type, size_t output_count, const Exprs& inputs,
          const Attributes& attributes = {});
Expr op(const std::string& type, const Exprs& inputs, const Attributes& attributes = {});

/// Tells inference a shape that it cannot find itself: -1 for a size that is not fixed.
Expr with_shape(const Expr& x, const Shape& shape);

/// -1 for each size that is not fixed. Throws if the rank is not.
Shape partial_shape(const Expr& x);

/// The numbers from `first` up to and without `end`.
Integers axes_between(int64_t first, int64_t end);

}  // namespace graftwork::rewrite
