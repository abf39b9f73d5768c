#pragma once

#include "formats/onnx/skeleton.h"
#include "graftwork/tensor/tensor.h"

namespace graftwork::onnx_io {

/// The bytes of a tensor that is stored in a typed field such as int32_data. The writer recognises
/// this source and copies the fields as they were.
class TypedDataSource final : public wire::ListSource {
 public:
  /// Throws if the field is not the one for `dtype`.
  TypedDataSource(SourcePtr file, const wire::ListFields& fields, DType dtype, const Shape& shape,
                  Label label);

  /// The source behind `tensor` if it is one of these and still has its own dtype; else null.
  static const TypedDataSource* behind(const Tensor& tensor);

  /// Throws unless the number of values fits the shape, which takes a pass over varints.
  void validate_count() const;

 private:
  void read_range(uint64_t offset, Bytes out) const override;

  DType dtype_;
};

/// The bytes of a tensor in a typed field. Most are a `TypedDataSource`.
SourcePtr typed_data_source(SourcePtr file, const wire::ListFields& fields, DType dtype,
                            const Shape& shape, TypedDataSource::Label label);

}  // namespace graftwork::onnx_io
