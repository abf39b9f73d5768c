#include <algorithm>

#include "formats/tensorflow/messages.h"
#include "formats/wire_list.h"
#include "internal/base/checked.h"
#include "internal/base/scratch.h"

namespace graftwork::tf {
namespace {

enum TensorField : uint8_t {
  kElementType = 1,
  kTensorShape = 2,
  kContent = 4,
  kFloats = 5,
  kDoubles = 6,
  kInts = 7,
  kStrings = 8,
  kComplex64s = 9,
  kInt64s = 10,
  kBools = 11,
  kComplex128s = 12,
  kHalves = 13,
  kUInt32s = 16,
  kUInt64s = 17,
  kFloat8s = 18,
};

enum ShapeField : uint8_t { kSize = 1, kDimensions = 2, kUnknownRank = 3 };

/// Remembers its message, so that a short list of values stays short when it is saved.
class StoredTensor final : public ByteSource {
 public:
  StoredTensor(SourcePtr message, Type type, Tensor values)
      : ByteSource(values.byte_size()),
        message_(std::move(message)),
        type_(type),
        values_(std::move(values)) {}

  SourcePtr message_for(const Tensor& tensor, Type type) const {
    const bool is_same = (type == type_ || type == Type::Invalid) &&
                         tensor.dtype() == values_.dtype() && tensor.shape() == values_.shape();
    return is_same ? message_ : nullptr;
  }

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    values_.source()->read(offset, out);
  }

  SourcePtr message_;
  Type type_;
  Tensor values_;
};

struct ListKind {
  uint32_t field = 0;
  wire::ListSource::Layout layout;
};

ListKind list_kind_of(DType dtype) {
  const wire::ListSource::Layout varints = {wire::Type::Varint, bits_of(dtype) / 8};
  switch (dtype) {
    case DType::Float32:
      return {kFloats, {wire::Type::Fixed32, 4}};
    case DType::Complex64:
      return {kComplex64s, {wire::Type::Fixed32, 4}};
    case DType::Float64:
      return {kDoubles, {wire::Type::Fixed64, 8}};
    case DType::Complex128:
      return {kComplex128s, {wire::Type::Fixed64, 8}};
    case DType::String:
      return {kStrings, {wire::Type::Delimited}};
    case DType::Int64:
      return {kInt64s, varints};
    case DType::Bool:
      return {kBools, varints};
    case DType::UInt32:
      return {kUInt32s, varints};
    case DType::UInt64:
      return {kUInt64s, varints};
    case DType::Float16:
    case DType::BFloat16:
      return {kHalves, varints};
    default:
      return {kind_of(dtype) == DTypeKind::Float ? kFloat8s : kInts, varints};
  }
}

/// Calls `visit` with each field. There may be too many to list.
template <typename Visit>
void for_each_field(const ByteSource& message, const Visit& visit) {
  wire::Reader reader(message);
  for (wire::Range rest = {0, message.size()}; rest.size() != 0;) {
    visit(reader.take_field(rest), reader);
  }
}

/// One element's bytes, over and over.
class RepeatedSource final : public ByteSource {
 public:
  RepeatedSource(const std::string& element, uint64_t count)
      : ByteSource(checked_multiply(element.size(), count)), run_(element) {
    while (run_.size() < std::min(size(), kRunBytes)) {
      run_ += run_;
    }
  }

 private:
  static constexpr uint64_t kRunBytes = 256;

  void read_range(uint64_t offset, Bytes out) const override {
    for (uint64_t at = offset - offset % run_.size(); at < offset + out.size(); at += run_.size()) {
      copy_overlap(bytes_of(run_), at, out, offset);
    }
  }

  std::string run_;
};

struct StoredValues {
  wire::Range content;
  wire::ListFields list;
  SourcePtr listed;  ///< The list, decoded.
};

StoredValues find_values(const SourcePtr& message, DType dtype) {
  const ListKind kind = list_kind_of(dtype);
  StoredValues values;
  for_each_field(*message, [&](const wire::Field& field, wire::Reader& /*reader*/) {
    const bool is_delimited = field.type == wire::Type::Delimited;
    if (field.number == kContent && is_delimited) {
      values.content = field.value;
    } else if (field.number == kind.field && (is_delimited || field.type == kind.layout.type)) {
      values.list.note(field);
    }
  });
  const wire::Range& last = values.list.last_value;
  values.listed = kind.field == kFloat8s
                      ? slice_source(message, last.begin, last.size())
                      : std::make_shared<wire::ListSource>(
                            wire::ListSource::measure(*message, values.list, kind.layout), message,
                            values.list, kind.layout, wire::ListSource::Label());
  return values;
}

/// TensorFlow repeats the last value of a short list, and passes over the rest of a long one.
SourcePtr complete_list(const StoredValues& values, DType dtype, uint64_t wanted) {
  const bool is_text = dtype == DType::String;
  const SourcePtr& listed = values.listed;
  const uint64_t width =
      is_text ? sizeof(uint32_t) + values.list.last_value.size() : bits_of(dtype) / 8;
  const uint64_t count = is_text ? values.list.occurrences : listed->size() / width;
  if (count >= wanted) {
    return is_text ? listed : slice_source(listed, 0, wanted * width);
  }
  const std::string last =
      count == 0 ? std::string(width, '\0') : listed->read_string(listed->size() - width, width);
  Rope whole;
  whole.append(listed);
  whole.append(std::make_shared<RepeatedSource>(last, wanted - count));
  return std::move(whole).finish();
}

Tensor decode(const SourcePtr& message, DType dtype, const Shape& shape, bool must_be_whole) {
  if (kind_of(dtype) == DTypeKind::Unknown) {
    return {dtype, shape, message};
  }
  const StoredValues values = find_values(message, dtype);
  if (values.content.size() != 0) {
    const SourcePtr content = slice_source(message, values.content.begin, values.content.size());
    return dtype == DType::String ? read_strings(content, shape, 0) : Tensor(dtype, shape, content);
  }
  const uint64_t count = count_elements(shape);
  const bool has_more_strings = dtype == DType::String && values.list.occurrences > count;
  const SourcePtr bytes = complete_list(values, dtype, count);
  if (has_more_strings || (must_be_whole && bytes->size() != values.listed->size())) {
    throw Error(ErrorCode::InvalidInput, "holds a number of values that does not fit its shape");
  }
  return {dtype, shape, bytes};
}

}  // namespace

PartialShape read_shape(const wire::Message& shape) {
  if (shape.integer(kUnknownRank) != 0) {
    return std::nullopt;
  }
  Shape sizes;
  for (const wire::Message& dimension : shape.children(kDimensions)) {
    sizes.push_back(dimension.integer(kSize));
  }
  return sizes;
}

Shape read_whole_shape(const wire::Message& shape) {
  const PartialShape sizes = read_shape(shape);
  if (!sizes) {
    throw Error(ErrorCode::InvalidInput, "holds a tensor of unknown rank");
  }
  count_elements(*sizes);
  return *sizes;
}

std::string write_shape(const PartialShape& shape) {
  if (!shape) {
    return wire::varint_field(kUnknownRank, 1);
  }
  std::string bytes;
  for (const int64_t size : *shape) {
    bytes += wire::delimited_field(kDimensions, size == 0 ? "" : wire::varint_field(kSize, size));
  }
  return bytes;
}

Tensor read_strings(const SourcePtr& stored, const Shape& shape, uint64_t gap) {
  wire::Reader reader(*stored);
  wire::Range rest = {0, stored->size()};
  std::vector<uint64_t> lengths;
  for (uint64_t left = count_elements(shape); left != 0; --left) {
    lengths.push_back(reader.take_varint(rest));
    reader.charge(sizeof(uint64_t));
  }
  std::vector<std::string> strings;
  uint64_t offset = rest.begin + gap;
  for (const uint64_t length : lengths) {
    if (!range_fits(offset, length, rest.end)) {
      throw Error(ErrorCode::InvalidInput, "holds strings that are longer than its data");
    }
    strings.push_back(reader.copy({offset, offset + length}));
    offset += length;
  }
  return Tensor::from_strings(shape, strings);
}

Tensor read_tensor(const SourcePtr& message) {
  Type type = Type::Invalid;
  Shape shape;
  for_each_field(*message, [&](wire::Field field, wire::Reader& reader) {
    if (field.number == kElementType && field.type == wire::Type::Varint) {
      type = static_cast<Type>(reader.take_varint(field.value));
    } else if (field.number == kTensorShape && field.type == wire::Type::Delimited) {
      shape = read_whole_shape(wire::Message(reader.copy(field.value)));
    }
  });
  const Tensor values = decode(message, to_dtype(type), shape, /*must_be_whole=*/false);
  return values.with_source(std::make_shared<StoredTensor>(message, type, values));
}

Tensor read_tensor(const SourcePtr& message, Type type, const Shape& shape) {
  return decode(message, to_dtype(type), shape, /*must_be_whole=*/true);
}

Rope write_tensor(const Tensor& tensor, Type type) {
  Rope message;
  const auto* const stored = dynamic_cast<const StoredTensor*>(tensor.source().get());
  if (const SourcePtr same = stored != nullptr ? stored->message_for(tensor, type) : nullptr) {
    message.append(same);
    return message;
  }
  if (type == Type::Invalid) {
    type = from_dtype(tensor.dtype());
  }
  message.append(wire::varint_field(kElementType, static_cast<uint64_t>(type)));
  message.append(wire::delimited_field(kTensorShape, write_shape(tensor.shape())));
  if (tensor.dtype() == DType::String) {
    for (const std::string& text : tensor.leading_strings(tensor.element_count())) {
      message.append(wire::delimited_field(kStrings, text));
    }
  } else if (tensor.byte_size() != 0) {
    message.append(wire::delimited_prefix(kContent, tensor.byte_size()));
    message.append(tensor.source());
  }
  return message;
}

}  // namespace graftwork::tf
