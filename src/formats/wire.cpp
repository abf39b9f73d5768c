#include "formats/wire.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/limits.h"
#include "internal/base/text.h"

namespace graftwork::wire {
namespace {

constexpr uint64_t kWindowBytes = 8192;

[[noreturn]] void fail_malformed(uint64_t offset) {
  throw Error(ErrorCode::InvalidInput,
              fmt::format("is damaged or not a model: invalid protobuf data at byte {}", offset));
}

void append_varint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) {
    out += static_cast<char>(value | 0x80);
  }
  out += static_cast<char>(value);
}

std::string tag_and_varint(uint32_t number, Type type, uint64_t value) {
  std::string bytes;
  append_varint(uint64_t{number} << 3 | static_cast<uint64_t>(type), bytes);
  append_varint(value, bytes);
  return bytes;
}

}  // namespace

void Reader::fail_past(const Range& rest) const {
  if (rest.end != source_->size()) {
    fail_malformed(rest.begin);
  }
  throw Error(ErrorCode::InvalidInput,
              fmt::format("is cut off or not a model: it ends at byte {}, in the middle of a field;"
                          " download or copy it again",
                          rest.end));
}

uint8_t Reader::take_byte(Range& rest) {
  if (rest.size() == 0) {
    fail_past(rest);
  }
  if (rest.begin - window_begin_ >= window_.size()) {  // Wraps round when before the window.
    window_begin_ = rest.begin;
    window_.resize(std::min(kWindowBytes, source_->size() - rest.begin));
    source_->read(window_begin_, writable_bytes_of(window_));
  }
  return static_cast<uint8_t>(window_[rest.begin++ - window_begin_]);
}

uint64_t Reader::take_varint(Range& rest) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = take_byte(rest);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  fail_malformed(rest.begin);
}

uint64_t Reader::take_fixed(Range& rest, unsigned size) {
  uint64_t value = 0;
  for (unsigned index = 0; index < size; ++index) {
    value |= uint64_t{take_byte(rest)} << (8 * index);
  }
  return value;
}

Field Reader::take_field(Range& rest) {
  const uint64_t begin = rest.begin;
  const uint64_t tag = take_varint(rest);
  if (tag >> 3 == 0 || tag > UINT32_MAX) {
    fail_malformed(begin);
  }
  const auto type = static_cast<Type>(tag & 7);
  uint64_t length = 0;
  switch (type) {
    case Type::Varint: {
      Range after = rest;
      take_varint(after);
      length = after.begin - rest.begin;
      break;
    }
    case Type::Fixed64:
      length = 8;
      break;
    case Type::Fixed32:
      length = 4;
      break;
    case Type::Delimited:
      length = take_varint(rest);
      break;
    default:
      fail_malformed(begin);
  }
  if (length > rest.size()) {
    fail_past(rest);
  }
  const Range value = {rest.begin, rest.begin + length};
  rest.begin = value.end;
  return {static_cast<uint32_t>(tag >> 3), type, {begin, value.end}, value};
}

uint64_t Reader::take_number(Range& rest, Type type) {
  return type == Type::Varint ? take_varint(rest) : take_fixed(rest, type == Type::Fixed32 ? 4 : 8);
}

void Reader::charge(uint64_t bytes) {
  copied_ += bytes;
  if (copied_ > limits::kSkeletonBytes) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("its structure, without the tensors, is over the limit of {}",
                            format_bytes(limits::kSkeletonBytes)));
  }
}

std::string Reader::copy(Range range) {
  charge(range.size());
  if (range.begin >= window_begin_ && range.end <= window_begin_ + window_.size()) {
    return window_.substr(range.begin - window_begin_, range.size());
  }
  return source_->read_string(range.begin, range.size());
}

std::string varint_field(uint32_t number, uint64_t value) {
  return tag_and_varint(number, Type::Varint, value);
}

std::string number_field(uint32_t number, Type type, uint64_t bits) {
  if (type == Type::Varint) {
    return varint_field(number, bits);
  }
  std::string bytes;
  append_varint(uint64_t{number} << 3 | static_cast<uint64_t>(type), bytes);
  return bytes.append(reinterpret_cast<const char*>(&bits), type == Type::Fixed32 ? 4 : 8);
}

std::string delimited_field(uint32_t number, std::string_view value) {
  return delimited_prefix(number, value.size()).append(value);
}

void append_delimited(Rope& message, uint32_t number, Rope value) {
  message.append(delimited_prefix(number, value.size()));
  message.append(std::move(value));
}

std::string delimited_prefix(uint32_t number, uint64_t length) {
  return tag_and_varint(number, Type::Delimited, length);
}

}  // namespace graftwork::wire
