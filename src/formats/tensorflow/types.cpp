#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "formats/tensorflow/messages.h"

namespace graftwork::tf {
namespace {

constexpr int32_t kReferenceOffset = 100;

// The types that the IR lacks get numbers that ONNX will not reach.
constexpr int32_t kUnknownOffset = 1000;

struct TypeEntry {
  std::string_view identifier;
  DType dtype = DType::Undefined;
};

constexpr std::array<TypeEntry, 31> kTypes = {{
    {"DT_INVALID"},
    {"DT_FLOAT", DType::Float32},
    {"DT_DOUBLE", DType::Float64},
    {"DT_INT32", DType::Int32},
    {"DT_UINT8", DType::UInt8},
    {"DT_INT16", DType::Int16},
    {"DT_INT8", DType::Int8},
    {"DT_STRING", DType::String},
    {"DT_COMPLEX64", DType::Complex64},
    {"DT_INT64", DType::Int64},
    {"DT_BOOL", DType::Bool},
    {"DT_QINT8", DType::Int8},
    {"DT_QUINT8", DType::UInt8},
    {"DT_QINT32", DType::Int32},
    {"DT_BFLOAT16", DType::BFloat16},
    {"DT_QINT16", DType::Int16},
    {"DT_QUINT16", DType::UInt16},
    {"DT_UINT16", DType::UInt16},
    {"DT_COMPLEX128", DType::Complex128},
    {"DT_HALF", DType::Float16},
    {"DT_RESOURCE"},
    {"DT_VARIANT"},
    {"DT_UINT32", DType::UInt32},
    {"DT_UINT64", DType::UInt64},
    {"DT_FLOAT8_E5M2", DType::Float8E5M2},
    {"DT_FLOAT8_E4M3FN", DType::Float8E4M3FN},
    {"DT_FLOAT8_E4M3FNUZ", DType::Float8E4M3FNUZ},
    {"DT_FLOAT8_E4M3B11FNUZ"},
    {"DT_FLOAT8_E5M2FNUZ", DType::Float8E5M2FNUZ},
    {"DT_INT4"},  // One to a byte, unlike the IR's.
    {"DT_UINT4"},
}};

TypeEntry entry_of(Type type) {
  const auto index = static_cast<size_t>(base_of(type));
  return index < kTypes.size() ? kTypes.at(index) : TypeEntry();
}

bool is_plain(const TypeEntry& entry) {
  return entry.dtype != DType::Undefined && !entry.identifier.starts_with("DT_Q");
}

}  // namespace

bool is_reference(Type type) { return static_cast<int32_t>(type) > kReferenceOffset; }

Type base_of(Type type) {
  return static_cast<Type>(static_cast<int32_t>(type) -
                           (is_reference(type) ? kReferenceOffset : 0));
}

Type reference_to(Type type) {
  return static_cast<Type>(static_cast<int32_t>(base_of(type)) + kReferenceOffset);
}

std::string identifier_of(Type type) {
  const std::string_view base = entry_of(type).identifier;
  return base.empty() ? "" : fmt::format("{}{}", base, is_reference(type) ? "_REF" : "");
}

std::optional<Type> type_with_identifier(std::string_view identifier) {
  const bool is_ref = identifier.ends_with("_REF");
  identifier.remove_suffix(is_ref ? 4 : 0);
  const auto* const found = std::ranges::find(kTypes, identifier, &TypeEntry::identifier);
  if (found == kTypes.end()) {
    return std::nullopt;
  }
  const auto type = static_cast<Type>(found - kTypes.begin());
  return is_ref ? reference_to(type) : type;
}

std::string name_of(Type type) {
  const TypeEntry entry = entry_of(type);
  if (entry.identifier.empty()) {
    return fmt::format("type {}", static_cast<int32_t>(type));
  }
  const std::string base =
      is_plain(entry) ? graftwork::name_of(entry.dtype) : lower_case(entry.identifier.substr(3));
  return is_reference(type) ? base + "_ref" : base;
}

DType to_dtype(Type type) {
  const DType dtype = entry_of(type).dtype;
  if (dtype != DType::Undefined || type == Type::Invalid) {
    return dtype;
  }
  return static_cast<DType>(kUnknownOffset + (static_cast<int32_t>(base_of(type)) & 0xFFFF));
}

Type from_dtype(DType dtype) {
  if (static_cast<int32_t>(dtype) > kUnknownOffset) {
    return static_cast<Type>(static_cast<int32_t>(dtype) - kUnknownOffset);
  }
  const auto* const found = std::ranges::find_if(
      kTypes, [&](const TypeEntry& entry) { return entry.dtype == dtype && is_plain(entry); });
  if (found == kTypes.end()) {
    throw Error(ErrorCode::Unsupported, "TensorFlow has no type " + graftwork::name_of(dtype));
  }
  return static_cast<Type>(found - kTypes.begin());
}

ValueType to_value_type(Type type, const PartialShape& shape) {
  if (type != Type::Invalid && entry_of(type).dtype == DType::Undefined) {
    return {.other = name_of(type)};
  }
  ValueType result = {.dtype = to_dtype(type)};
  if (shape) {
    result.shape.emplace();
    for (const int64_t size : *shape) {
      result.shape->push_back({.size = size >= 0 ? std::optional(size) : std::nullopt});
    }
  }
  return result;
}

PartialShape to_partial_shape(const ValueType& type) {
  if (!type.shape) {
    return std::nullopt;
  }
  Shape shape;
  for (const Dimension& dimension : *type.shape) {
    shape.push_back(dimension.size.value_or(-1));
  }
  return shape;
}

}  // namespace graftwork::tf
