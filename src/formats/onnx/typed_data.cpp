#include "formats/onnx/typed_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/tensor/codes.h"

namespace graftwork::onnx_io {
namespace {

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

wire::ListSource::Layout layout_for(DType dtype) {
  const unsigned size = value_size_for(dtype);
  if (has_fixed_values(field_for(dtype))) {
    return {size == 4 ? wire::Type::Fixed32 : wire::Type::Fixed64, size};
  }
  return {dtype == DType::String ? wire::Type::Delimited : wire::Type::Varint, size};
}

uint64_t decoded_size(const wire::ListFields& fields, DType dtype, const Shape& shape) {
  if (dtype == DType::String) {
    return fields.value_bytes + fields.occurrences * sizeof(uint32_t);
  }
  return kind_of(dtype) == DTypeKind::Unknown ? fields.span.size() : dense_byte_size(dtype, shape);
}

/// Packs elements of 6 bits, which int32_data holds one to a value.
class SixBitSource final : public ByteSource {
 public:
  explicit SixBitSource(SourcePtr codes)
      : ByteSource(divide_up(codes->size() * kBits, 8)), codes_(std::move(codes)) {}

 private:
  static constexpr unsigned kBits = 6;

  // Four elements fill three bytes.
  void read_range(uint64_t offset, Bytes out) const override {
    const uint64_t first = offset / 3 * 4;
    const uint64_t count = std::min(divide_up(offset + out.size(), 3) * 4, codes_->size()) - first;
    const Scratch codes(count);
    codes_->read(first, codes.bytes());
    fill_overlap(offset / 3 * 3, divide_up(count * kBits, 8), out, offset, [&](Bytes packed) {
      for (size_t index = 0; index < count; ++index) {
        store_code(load_code(codes.bytes(), index, 8), packed, index, kBits);
      }
    });
  }

  SourcePtr codes_;
};

}  // namespace

SourcePtr typed_data_source(SourcePtr file, const wire::ListFields& fields, DType dtype,
                            const Shape& shape, TypedDataSource::Label label) {
  const bool has_six_bits = bits_of(dtype) == 6;
  SourcePtr values = std::make_shared<TypedDataSource>(
      std::move(file), fields, has_six_bits ? DType::UInt8 : dtype, shape, std::move(label));
  return has_six_bits ? std::make_shared<SixBitSource>(std::move(values)) : values;
}

TypedDataSource::TypedDataSource(SourcePtr file, const wire::ListFields& fields, DType dtype,
                                 const Shape& shape, Label label)
    : ListSource(decoded_size(fields, dtype, shape), std::move(file), fields, layout_for(dtype),
                 std::move(label)),
      dtype_(dtype) {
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
    fits = fields.value_bytes >= size() / value_size_for(dtype);  // A varint takes at least a byte.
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

void TypedDataSource::validate_count() const {
  if (kind_of(dtype_) != DTypeKind::Unknown) {
    validate();
  }
}

// The fields of an unknown type stand for its bytes.
void TypedDataSource::read_range(uint64_t offset, Bytes out) const {
  if (kind_of(dtype_) == DTypeKind::Unknown) {
    stored_fields()->read(offset, out);
  } else {
    decode(offset, out);
  }
}

}  // namespace graftwork::onnx_io
