#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "formats/wire.h"

namespace graftwork::wire {

/// The fields of one message, read by number with no schema. A message and those that come from it
/// share a reader, so they belong to one thread. A field of the wrong wire type counts as missing.
class Message {
 public:
  explicit Message(SourcePtr source);
  explicit Message(std::string bytes) : Message(memory_source(std::move(bytes))) {}

  const std::vector<Field>& fields() const { return fields_; }
  bool has(uint32_t number) const;

  // The last occurrence counts. A missing field is 0 or empty.
  int64_t integer(uint32_t number) const;
  std::string text(uint32_t number) const;
  Message child(uint32_t number) const;

  std::vector<std::string> texts(uint32_t number) const;
  std::vector<Message> children(uint32_t number) const;

  /// The bits of a list of numbers, packed or not.
  std::vector<uint64_t> numbers(uint32_t number, Type type = Type::Varint) const;

  /// The value of each delimited occurrence, unread.
  std::vector<SourcePtr> sources(uint32_t number) const;

  /// The other fields, as they are stored.
  std::string bytes_except(std::initializer_list<uint32_t> numbers = {}) const;

 private:
  struct Input {
    SourcePtr source;
    Reader reader;
  };

  Message(std::shared_ptr<Input> input, Range range);
  void list_fields(Range rest);
  std::vector<Range> delimited(uint32_t number) const;

  std::shared_ptr<Input> input_;
  std::vector<Field> fields_;
};

}  // namespace graftwork::wire
