#pragma once

#include <exception>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "internal/base/json_visitor.h"

// The one encoding of whatever goes to another process: MessagePack. Unlike JSON's text it takes
// infinities, and names and paths that are not UTF-8. Two workers link none of the library, so this
// and channel.h are all in their headers.
namespace graftwork {

/// A member that is missing or of another type throws `Message::exception`.
using Message = nlohmann::json;

/// The bytes are not what the receiver expects at this point.
struct GarbledMessage : std::exception {};

inline std::string encode_message(const Message& message) {
  std::string bytes;
  Message::to_msgpack(message, bytes);
  return bytes;
}

/// Throws `GarbledMessage` unless the bytes are one whole message.
inline Message decode_message(std::string_view bytes) {
  // The parser recurses, so garbage could exhaust the stack.
  struct NestingCheck final : JsonVisitor {
    bool start_object(size_t /*size*/) override { return --levels_left >= 0; }
    bool start_array(size_t size) override { return start_object(size); }
    bool end_object() override { return ++levels_left > 0; }
    bool end_array() override { return end_object(); }

    int levels_left = 32;
  } check;
  if (!Message::sax_parse(bytes, &check, Message::input_format_t::msgpack)) {
    throw GarbledMessage();
  }
  return Message::from_msgpack(bytes);
}

/// Returns `work()`. If that meets a message that is garbled or lacks something, throws `fault()`.
template <typename Work, typename Fault>
auto guard_messages(const Work& work, const Fault& fault) {
  try {
    return work();
  } catch (const GarbledMessage&) {
    throw fault();
  } catch (const Message::exception&) {
    throw fault();
  }
}

}  // namespace graftwork
