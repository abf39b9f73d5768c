#include "internal/base/message.h"

#include "internal/base/json_visitor.h"

namespace graftwork {

std::string encode_message(const Message& message) {
  std::string bytes;
  Message::to_msgpack(message, bytes);
  return bytes;
}

Message decode_message(std::string_view bytes) {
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

}  // namespace graftwork
