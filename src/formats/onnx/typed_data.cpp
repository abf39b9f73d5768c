#include "formats/onnx/typed_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "graftwork/base/checked.h"

namespace graftwork::onnx_io {
namespace {

constexpr uint64_t kIndexSpacing = 16384;

uint32_t field_for(DType dtype) {
  switch (dtype) {
    case DType::Float32:
    case DType::Complex64:
      return kFloatDataField;
    case DType::Float64:
    case DType::Complex128:
      return kDoubleDataField;
    case DType::Int64:
      return kInt64DataField;
    case DType::UInt32:
    case DType::UInt64:
      return kUInt64DataField;
    case DType::String:
      return kStringDataField;
    default:
      return kInt32DataField;
  }
}

bool has_fixed_values(uint32_t field) {
  return field == kFloatDataField || field == kDoubleDataField;
}

/// A value holds half a complex number, or a whole byte of packed elements.
unsigned value_size_for(DType dtype) {
  const auto bytes = static_cast<unsigned>(divide_up(bits_of(dtype), 8));
  return kind_of(dtype) == DTypeKind::Complex ? bytes / 2 : bytes;
}

uint64_t decoded_size(const TypedFields& fields, DType dtype, const Shape& shape) {
  if (dtype == DType::String) {
    return fields.value_bytes + fields.occurrences * sizeof(uint32_t);
  }
  return kind_of(dtype) == DTypeKind::Unknown ? fields.span.size() : dense_byte_size(dtype, shape);
}

}  // namespace

TypedDataSource::TypedDataSource(SourcePtr file, const TypedFields& fields, DType dtype,
                                 const Shape& shape, Label label)
    : ByteSource(decoded_size(fields, dtype, shape)),
      file_(std::move(file)),
      fields_(fields),
      dtype_(dtype),
      value_size_(value_size_for(dtype)),
      label_(std::move(label)) {
  const bool known = kind_of(dtype) != DTypeKind::Unknown;
  const bool wrong_field = fields.number != 0 && fields.number != field_for(dtype);
  if (fields.mixed || (known ? wrong_field : fields.interleaved)) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("keeps its data in a field that is not for {}", name_of(dtype)));
  }
  bool fits = true;
  if (dtype == DType::String) {
    fits = fields.occurrences == count_elements(shape);
  } else if (known && (has_fixed_values(fields.number) || size() == 0)) {
    fits = fields.value_bytes == size();
  } else if (known) {
    fits = fields.value_bytes >= size() / value_size_;  // A varint takes at least a byte.
  }
  if (!fits) {
    throw wrong_count();
  }
}

const TypedDataSource* TypedDataSource::behind(const Tensor& tensor) {
  if (tensor.is_absent()) {
    return nullptr;
  }
  const auto* const source = dynamic_cast<const TypedDataSource*>(tensor.source().get());
  return source != nullptr && source->dtype_ == tensor.dtype() ? source : nullptr;
}

SourcePtr TypedDataSource::stored_fields() const {
  return fields_.interleaved ? nullptr
                             : slice_source(file_, fields_.span.begin, fields_.span.size());
}

Error TypedDataSource::wrong_count() const {
  return {ErrorCode::InvalidInput, "holds a number of values that does not fit its shape",
          label_.file, label_.subject};
}

/// Whether the bytes in the file are already the tensor's.
bool TypedDataSource::is_verbatim() const {
  return kind_of(dtype_) == DTypeKind::Unknown ||
         (has_fixed_values(fields_.number) && fields_.occurrences == 1);
}

bool TypedDataSource::begin_next_field(wire::Reader& reader, Cursor& cursor) const {
  while (cursor.fields.size() != 0) {
    const wire::Field field = reader.take_field(cursor.fields);
    const bool has_values = field.value.size() != 0 || dtype_ == DType::String;
    if (field.number == fields_.number && is_typed_data(field) && has_values) {
      cursor.values = field.value;
      return true;
    }
  }
  return false;
}

/// Steps over one value, copying to `out` the part that falls in it. False at the end.
bool TypedDataSource::decode_one(wire::Reader& reader, Cursor& cursor, uint64_t out_offset,
                                 Bytes out) const {
  if (cursor.values.size() == 0 && !begin_next_field(reader, cursor)) {
    return false;
  }
  const auto emit = [&](uint64_t value, unsigned size) {
    copy_overlap(std::as_bytes(std::span(&value, 1)).first(size), cursor.decoded, out, out_offset);
    cursor.decoded += size;
  };
  if (dtype_ != DType::String) {
    emit(has_fixed_values(fields_.number) ? reader.take_fixed(cursor.values, value_size_)
                                          : reader.take_varint(cursor.values),
         value_size_);
    return true;
  }
  const wire::Range text = std::exchange(cursor.values, {});
  emit(text.size(), sizeof(uint32_t));
  const uint64_t begin = std::max(cursor.decoded, out_offset);
  const uint64_t end = std::min(cursor.decoded + text.size(), out_offset + out.size());
  if (begin < end) {
    file_->read(text.begin + begin - cursor.decoded, out.subspan(begin - out_offset, end - begin));
  }
  cursor.decoded += text.size();
  return true;
}

void TypedDataSource::build_index() const {
  wire::Reader reader(*file_);
  Cursor cursor = {.fields = fields_.span};
  std::vector<Cursor> index = {cursor};
  try {
    while (decode_one(reader, cursor, 0, {})) {
      if (cursor.decoded - index.back().decoded >= kIndexSpacing) {
        index.push_back(cursor);
      }
    }
  } catch (const Error& error) {
    throw error.located(label_.file, label_.subject);
  }
  if (cursor.decoded != size()) {
    throw wrong_count();
  }
  index_ = std::move(index);
}

void TypedDataSource::validate() const {
  const std::scoped_lock lock(index_mutex_);
  if (index_.empty() && !is_verbatim()) {
    build_index();
  }
}

void TypedDataSource::read_range(uint64_t offset, Bytes out) const {
  if (is_verbatim()) {
    const bool known = kind_of(dtype_) != DTypeKind::Unknown;
    file_->read((known ? fields_.last_value : fields_.span).begin + offset, out);
    return;
  }
  validate();
  wire::Reader reader(*file_);
  Cursor cursor = *(std::ranges::upper_bound(index_, offset, {}, &Cursor::decoded) - 1);
  while (cursor.decoded < offset + out.size()) {
    if (!decode_one(reader, cursor, offset, out)) {
      throw wrong_count();
    }
  }
}

}  // namespace graftwork::onnx_io
