#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/wire.h"

// The names and kinds of fields, from schema.txt, for protobuf's text format.
namespace graftwork::tf {

enum class FieldKind : uint8_t {
  Message,
  Text,
  Signed,
  Unsigned,
  Fixed64,
  Bool,
  Float,
  Double,
  DataType,
  FullTypeId,
};

struct FieldSchema {
  uint32_t number = 0;
  std::string_view name;
  FieldKind kind = FieldKind::Message;
  std::string_view message;

  /// Of one value.
  wire::Type wire_type() const;
};

struct MessageSchema {
  std::vector<FieldSchema> fields;
  bool has_more_fields = false;

  // Null if there is none.
  const FieldSchema* find(std::string_view name) const;
  const FieldSchema* find(uint32_t number) const;
};

const MessageSchema& message_schema(std::string_view name);

/// For the kinds that are enumerations. A value with no name gives an empty one.
std::string enumerator_name(FieldKind kind, int32_t value);
std::optional<int32_t> enumerator_value(FieldKind kind, std::string_view name);

/// Messages inside each other: protobuf's own limit.
inline constexpr int kDeepestMessage = 100;

}  // namespace graftwork::tf
