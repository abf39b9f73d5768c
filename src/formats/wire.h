#pragma once

#include <cstdint>
#include <string>

#include "graftwork/tensor/source.h"
#include "internal/tensor/rope.h"

/// Protobuf's wire format, walked with 64-bit offsets and without reading what is stepped over.
namespace graftwork::wire {

enum class Type : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
};

struct Field {
  uint32_t number = 0;
  Type type = Type::Varint;
  Range whole;  ///< From the tag on.
  Range value;  ///< Without the tag and the length.
};

/// Reads through a small window. One for each thread.
class Reader {
 public:
  /// `source` must outlive the reader.
  explicit Reader(const ByteSource& source) : source_(&source) {}

  /// Takes the first field off `rest`. Throws if it is malformed or does not fit.
  Field take_field(Range& rest);

  /// Takes a varint off `rest`.
  uint64_t take_varint(Range& rest);

  /// Takes a little-endian number of `size` bytes off `rest`.
  uint64_t take_fixed(Range& rest, unsigned size);

  /// Takes a varint, or a fixed number of that type, off `rest`.
  uint64_t take_number(Range& rest, Type type);

  /// A copy of the range. Throws once the copies add up to more than the skeleton limit.
  std::string copy(Range range);

  /// Counts bytes that the caller keeps towards that limit.
  void charge(uint64_t bytes);

 private:
  uint8_t take_byte(Range& rest);
  [[noreturn]] void fail_past(const Range& rest) const;

  const ByteSource* source_;
  std::string window_;
  uint64_t window_begin_ = 0;
  uint64_t copied_ = 0;
};

std::string varint_field(uint32_t number, uint64_t value);
std::string number_field(uint32_t number, Type type, uint64_t bits);
std::string delimited_field(uint32_t number, std::string_view value);
void append_delimited(Rope& message, uint32_t number, Rope value);

/// The tag and the length that go before a delimited value of `length` bytes.
std::string delimited_prefix(uint32_t number, uint64_t length);

}  // namespace graftwork::wire
