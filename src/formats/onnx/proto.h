#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <utility>
#include <vector>

#include "graftwork/base/error.h"
#include "graftwork/graph/attribute.h"

// Importing moves the modelled fields out of a message and keeps what is left as `Unmodelled`.
// Exporting parses that again and puts the fields back. A string that is present but empty is left
// in the message, so that a file comes back byte for byte.
namespace graftwork::onnx_io {

/// Takes string field `field` out of `message` unless it is empty.
#define GRAFTWORK_TAKE_STRING(message, field) \
  ((message).field().empty() ? std::string() : take_string((message).release_##field()))

/// Sets string field `field` of `message` unless `text` is empty.
#define GRAFTWORK_PUT_STRING(message, field, text) \
  ((text).empty() ? void() : (message).set_##field(text))

inline std::string take_string(std::string* released) {
  const std::unique_ptr<std::string> owner(released);
  return std::move(*owner);
}

inline void parse_into(google::protobuf::MessageLite& message, const std::string& bytes) {
  if (!bytes.empty() && !message.ParseFromString(bytes)) {
    throw Error(ErrorCode::InvalidInput, "is damaged or not an ONNX model: protobuf rejects it");
  }
}

using PropertyProtos = google::protobuf::RepeatedPtrField<onnx::StringStringEntryProto>;

inline std::vector<Property> take_properties(PropertyProtos& protos) {
  std::vector<Property> properties;
  for (const onnx::StringStringEntryProto& entry : protos) {
    properties.push_back({.key = entry.key(), .value = entry.value()});
  }
  protos.Clear();
  return properties;
}

inline void put_properties(const std::vector<Property>& properties, PropertyProtos& protos) {
  for (const Property& property : properties) {
    onnx::StringStringEntryProto& entry = *protos.Add();
    entry.set_key(property.key);
    entry.set_value(property.value);
  }
}

}  // namespace graftwork::onnx_io
