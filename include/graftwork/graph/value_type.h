#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/graph/attribute.h"
#include "graftwork/tensor/dtype.h"

namespace graftwork {

/// A size, a symbol such as "batch", or neither.
struct Dimension {
  std::optional<int64_t> size;
  std::string symbol;
  Unmodelled unmodelled;

  /// Some exporters write -1 for a size that is not fixed.
  bool is_fixed() const { return size.value_or(-1) >= 0; }
};

/// What a model declares about a value.
struct ValueType {
  DType dtype = DType::Undefined;
  std::optional<std::vector<Dimension>> shape;  ///< Nothing when even the rank is unknown.

  /// For a value that is not a tensor, its type in words, such as "sequence(float32)". The type
  /// itself is in `unmodelled`, along with the declaration's doc string and metadata.
  std::string other;
  Unmodelled unmodelled;

  static ValueType tensor(DType dtype, const Shape& shape);

  /// The shape, if every dimension has a size.
  std::optional<Shape> fixed_shape() const;

  /// Whether a tensor of that shape has this rank and these fixed sizes.
  bool admits(const Shape& sizes) const;

  bool is_known() const { return dtype != DType::Undefined || shape || !other.empty(); }
};

/// "float32 [batch, 3, ?]".
std::string format_type(const ValueType& type);

}  // namespace graftwork
