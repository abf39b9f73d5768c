#pragma once

#include <mutex>
#include <vector>

#include "formats/onnx/skeleton.h"
#include "graftwork/tensor/tensor.h"

namespace graftwork::onnx_io {

/// The bytes of a tensor that is stored in a typed field such as int32_data, decoded on demand.
/// The writer recognises this source and copies the fields as they were.
class TypedDataSource final : public ByteSource {
 public:
  /// Where the tensor is, for errors found when it is read.
  struct Label {
    std::filesystem::path file;
    std::string subject;
  };

  /// Throws if the field is not the one for `dtype`.
  TypedDataSource(SourcePtr file, const TypedFields& fields, DType dtype, const Shape& shape,
                  Label label);

  /// The source behind `tensor` if it is one of these and still has its own dtype; else null.
  static const TypedDataSource* behind(const Tensor& tensor);

  uint32_t field_number() const { return fields_.number; }

  /// The fields as the file has them, tags included; null if others lie between them.
  SourcePtr stored_fields() const;

  /// Throws unless the number of values fits the shape, which takes a pass over varints.
  void validate() const;

 private:
  /// A place between two elements from which decoding can start.
  struct Cursor {
    wire::Range fields;  ///< Those not yet begun.
    wire::Range values;  ///< What is left of the current one.
    uint64_t decoded = 0;
  };

  void read_range(uint64_t offset, Bytes out) const override;
  bool is_verbatim() const;
  bool begin_next_field(wire::Reader& reader, Cursor& cursor) const;
  bool decode_one(wire::Reader& reader, Cursor& cursor, uint64_t out_offset, Bytes out) const;
  void build_index() const;
  Error wrong_count() const;

  SourcePtr file_;
  TypedFields fields_;
  DType dtype_;
  unsigned value_size_;  ///< Bytes of output for each value of the field.
  Label label_;
  mutable std::mutex index_mutex_;
  mutable std::vector<Cursor> index_;  ///< Empty until first needed, then fixed.
};

}  // namespace graftwork::onnx_io
