#include "formats/tensorflow/text_schema.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <map>

#include "formats/tensorflow/messages.h"

namespace graftwork::tf {
namespace {

constexpr std::string_view kSchema =
#include "formats/tensorflow/schema.txt.inc"
    ;

// In the order of FieldKind.
constexpr std::array<std::string_view, 10> kKindNames = {
    "", "text", "int", "uint", "fixed64", "bool", "float", "double", "DataType", "FullTypeId"};

struct Enumerator {
  std::string_view name;
  int32_t value;
};

constexpr std::array<Enumerator, 34> kFullTypeIds = {{
    {"TFT_UNSET", 0},
    {"TFT_VAR", 1},
    {"TFT_ANY", 2},
    {"TFT_PRODUCT", 3},
    {"TFT_NAMED", 4},
    {"TFT_FOR_EACH", 20},
    {"TFT_CALLABLE", 100},
    {"TFT_BOOL", 200},
    {"TFT_UINT8", 201},
    {"TFT_UINT16", 202},
    {"TFT_UINT32", 203},
    {"TFT_UINT64", 204},
    {"TFT_INT8", 205},
    {"TFT_INT16", 206},
    {"TFT_INT32", 207},
    {"TFT_INT64", 208},
    {"TFT_HALF", 209},
    {"TFT_FLOAT", 210},
    {"TFT_DOUBLE", 211},
    {"TFT_COMPLEX64", 212},
    {"TFT_COMPLEX128", 213},
    {"TFT_STRING", 214},
    {"TFT_BFLOAT16", 215},
    {"TFT_TENSOR", 1000},
    {"TFT_ARRAY", 1001},
    {"TFT_OPTIONAL", 1002},
    {"TFT_LITERAL", 1003},
    {"TFT_ENCODED", 1004},
    {"TFT_SHAPE_TENSOR", 1005},
    {"TFT_DATASET", 10102},
    {"TFT_RAGGED", 10103},
    {"TFT_ITERATOR", 10104},
    {"TFT_MUTEX_LOCK", 10202},
    {"TFT_LEGACY_VARIANT", 10203},
}};

std::map<std::string_view, MessageSchema> parse_schema() {
  std::map<std::string_view, MessageSchema> messages;
  for (const std::string_view line : absl::StrSplit(kSchema, '\n', absl::SkipEmpty())) {
    if (line.starts_with('#')) {
      continue;
    }
    const std::vector<std::string_view> words = absl::StrSplit(line, ' ');
    MessageSchema& message = messages[words.front()];
    message.has_more_fields = words.back() == "...";
    for (size_t index = 1; index + 2 < words.size(); index += 3) {
      const auto* const kind = std::ranges::find(kKindNames, words[index + 2]);
      message.fields.push_back({to_number<uint32_t>(words[index]).value_or(0), words[index + 1],
                                kind == kKindNames.end()
                                    ? FieldKind::Message
                                    : static_cast<FieldKind>(kind - kKindNames.begin()),
                                words[index + 2]});
    }
  }
  return messages;
}

}  // namespace

wire::Type FieldSchema::wire_type() const {
  switch (kind) {
    case FieldKind::Message:
    case FieldKind::Text:
      return wire::Type::Delimited;
    case FieldKind::Float:
      return wire::Type::Fixed32;
    case FieldKind::Double:
    case FieldKind::Fixed64:
      return wire::Type::Fixed64;
    default:
      return wire::Type::Varint;
  }
}

const FieldSchema* MessageSchema::find(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &FieldSchema::name);
  return found == fields.end() ? nullptr : &*found;
}

const FieldSchema* MessageSchema::find(uint32_t number) const {
  const auto found = std::ranges::find(fields, number, &FieldSchema::number);
  return found == fields.end() ? nullptr : &*found;
}

const MessageSchema& message_schema(std::string_view name) {
  static const std::map<std::string_view, MessageSchema> messages = parse_schema();
  return messages.at(name);
}

std::string enumerator_name(FieldKind kind, int32_t value) {
  if (kind == FieldKind::DataType) {
    return identifier_of(static_cast<Type>(value));
  }
  const auto* const found = std::ranges::find(kFullTypeIds, value, &Enumerator::value);
  return found == kFullTypeIds.end() ? "" : std::string(found->name);
}

std::optional<int32_t> enumerator_value(FieldKind kind, std::string_view name) {
  if (kind == FieldKind::DataType) {
    const std::optional<Type> type = type_with_identifier(name);
    return type ? std::optional(static_cast<int32_t>(*type)) : std::nullopt;
  }
  const auto* const found = std::ranges::find(kFullTypeIds, name, &Enumerator::name);
  return found == kFullTypeIds.end() ? std::nullopt : std::optional(found->value);
}

}  // namespace graftwork::tf
