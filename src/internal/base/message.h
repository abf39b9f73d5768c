#pragma once

#include <exception>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

// The one encoding of whatever goes to another process: MessagePack. Unlike JSON's text it takes
// infinities, and names and paths that are not UTF-8.
namespace graftwork {

/// A member that is missing or of another type throws `Message::exception`.
using Message = nlohmann::json;

/// The bytes are not what the receiver expects at this point.
struct GarbledMessage : std::exception {};

std::string encode_message(const Message& message);

/// Throws `GarbledMessage` unless the bytes are one whole message.
Message decode_message(std::string_view bytes);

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
