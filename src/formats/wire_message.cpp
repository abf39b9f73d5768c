#include "formats/wire_message.h"

#include <algorithm>
#include <ranges>

#include "internal/base/limits.h"

namespace graftwork::wire {

Message::Message(SourcePtr source) {
  const ByteSource& bytes = *source;
  input_ = std::make_shared<Input>(Input{std::move(source), Reader(bytes)});
  list_fields({0, bytes.size()});
}

Message::Message(std::shared_ptr<Input> input, Range range) : input_(std::move(input)) {
  list_fields(range);
}

void Message::list_fields(Range rest) {
  while (rest.size() != 0) {
    if (fields_.size() == limits::kInlinedSize) {
      throw Error(ErrorCode::LimitExceeded, "a list in it has over 4,000,000 entries");
    }
    fields_.push_back(input_->reader.take_field(rest));
  }
}

bool Message::has(uint32_t number) const {
  return std::ranges::find(fields_, number, &Field::number) != fields_.end();
}

std::vector<Range> Message::delimited(uint32_t number) const {
  std::vector<Range> ranges;
  for (const Field& field : fields_) {
    if (field.number == number && field.type == Type::Delimited) {
      ranges.push_back(field.value);
    }
  }
  return ranges;
}

int64_t Message::integer(uint32_t number) const {
  for (Field field : std::views::reverse(fields_)) {
    if (field.number == number && field.type != Type::Delimited) {
      return static_cast<int64_t>(input_->reader.take_number(field.value, field.type));
    }
  }
  return 0;
}

std::string Message::text(uint32_t number) const {
  const std::vector<Range> ranges = delimited(number);
  return ranges.empty() ? "" : input_->reader.copy(ranges.back());
}

Message Message::child(uint32_t number) const {
  const std::vector<Range> ranges = delimited(number);
  return {input_, ranges.empty() ? Range() : ranges.back()};
}

std::vector<std::string> Message::texts(uint32_t number) const {
  std::vector<std::string> texts;
  for (const Range& range : delimited(number)) {
    texts.push_back(input_->reader.copy(range));
  }
  return texts;
}

std::vector<Message> Message::children(uint32_t number) const {
  std::vector<Message> messages;
  for (const Range& range : delimited(number)) {
    messages.push_back({input_, range});
  }
  return messages;
}

std::vector<uint64_t> Message::numbers(uint32_t number, Type type) const {
  std::vector<uint64_t> values;
  for (Field field : fields_) {
    if (field.number != number || (field.type != type && field.type != Type::Delimited)) {
      continue;
    }
    input_->reader.charge(field.value.size() * sizeof(uint64_t));
    while (field.value.size() != 0) {
      values.push_back(input_->reader.take_number(field.value, type));
    }
  }
  return values;
}

std::vector<SourcePtr> Message::sources(uint32_t number) const {
  std::vector<SourcePtr> sources;
  for (const Range& range : delimited(number)) {
    sources.push_back(slice_source(input_->source, range.begin, range.size()));
  }
  return sources;
}

std::string Message::bytes_except(std::initializer_list<uint32_t> numbers) const {
  std::string bytes;
  for (const Field& field : fields_) {
    if (std::ranges::find(numbers, field.number) == numbers.end()) {
      bytes += input_->reader.copy(field.whole);
    }
  }
  return bytes;
}

}  // namespace graftwork::wire
