#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graftwork/tensor/dtype.h"
#include "graftwork/tensor/source.h"

namespace graftwork {

using Shape = std::vector<int64_t>;

/// "[2, 3]".
std::string format_shape(const Shape& shape);

/// Throws on a negative dimension, or a rank or size past the limits.
uint64_t count_elements(const Shape& shape);

/// The bytes that a dense tensor takes; 0 for strings and unknown types.
uint64_t dense_byte_size(DType dtype, const Shape& shape);

/// A dtype, a shape and a source of bytes. Copies are cheap and share the source.
///
/// Elements are little-endian and row-major. Those under 8 bits are packed from the low bits up.
/// Each string is a 32-bit length followed by its bytes.
class Tensor {
 public:
  Tensor() = default;

  /// With a null `source` the tensor is absent: it has been stripped. Throws if the size of the
  /// source does not fit the shape.
  Tensor(DType dtype, Shape shape, SourcePtr source);

  /// Small tensors from values in memory. Numbers are rounded to `dtype`.
  static Tensor from_numbers(DType dtype, Shape shape, std::span<const double> numbers);
  static Tensor from_integers(std::span<const int64_t> integers);  ///< An int64 vector.
  static Tensor from_strings(Shape shape, std::span<const std::string> strings);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  uint64_t element_count() const { return element_count_; }

  /// For an absent tensor, the bytes that it would take.
  uint64_t byte_size() const;

  bool is_absent() const { return source_ == nullptr; }
  bool is_readable() const { return source_ != nullptr && source_->is_readable(); }

  /// Throws if the tensor is absent.
  const SourcePtr& source() const;

  Tensor with_source(SourcePtr source) const;

  /// The first elements, at most `limit`, of a float, integer or bool tensor.
  std::vector<double> leading_numbers(size_t limit) const;

  /// The first elements, at most `limit`, of an int32 or int64 tensor, exactly.
  std::vector<int64_t> leading_integers(size_t limit) const;

  /// The first elements, at most `limit`, of a string tensor.
  std::vector<std::string> leading_strings(size_t limit) const;

 private:
  std::vector<uint64_t> leading_codes(size_t limit) const;

  DType dtype_ = DType::Undefined;
  Shape shape_;
  uint64_t element_count_ = 1;
  SourcePtr source_;
};

}  // namespace graftwork
