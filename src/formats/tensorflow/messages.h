#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/wire_message.h"
#include "internal/base/text.h"
#include "internal/formats/tensorflow/attributes.h"

// TensorFlow's small messages, from and to the wire. schema.txt has the fields' names.
namespace graftwork::tf {

// The fields of an entry of a map.
inline constexpr uint32_t kMapKey = 1;
inline constexpr uint32_t kMapValue = 2;

inline std::string write_map_entry(std::string_view key, std::string_view value) {
  return wire::delimited_field(kMapKey, key) + wire::delimited_field(kMapValue, value);
}

/// "DT_FLOAT"; empty for a type that has none here.
std::string identifier_of(Type type);
std::optional<Type> type_with_identifier(std::string_view identifier);

PartialShape read_shape(const wire::Message& shape);
std::string write_shape(const PartialShape& shape);

/// The shape of a tensor that exists. Throws if it is not fully known.
Shape read_whole_shape(const wire::Message& shape);

/// A lazy tensor from a TensorProto. A short list of values is completed with its last.
Tensor read_tensor(const SourcePtr& message);

/// For a TensorProto that says neither its type nor its shape, and has every value.
Tensor read_tensor(const SourcePtr& message, Type type, const Shape& shape);

/// Strings stored as a varint length for each, `gap` bytes, and then their text.
Tensor read_strings(const SourcePtr& stored, const Shape& shape, uint64_t gap);

/// `type` may be `Invalid` for the tensor's own. A tensor that `read_tensor` gave is written as it
/// was stored.
Rope write_tensor(const Tensor& tensor, Type type);

/// From an entry of a map of AttrValues.
Attribute read_attribute(const wire::Message& entry);

/// That entry. A tensor is stored as `tensor_type`, if that is given.
Rope write_attribute(const Attribute& attribute, Type tensor_type = Type::Invalid);

}  // namespace graftwork::tf
