#include "formats/wire_list.h"

#include <algorithm>
#include <utility>
#include "internal/base/scratch.h"

namespace graftwork::wire {
namespace {

constexpr uint64_t kIndexSpacing = 16384;

bool belongs_to(const Field& field, const ListFields& list, Type type) {
  return field.number == list.number && (field.type == type || field.type == Type::Delimited);
}

}  // namespace

void ListFields::note(const Field& field) {
  if (occurrences++ == 0) {
    number = field.number;
    span = {field.whole.begin, field.whole.begin};
  }
  mixed = mixed || number != field.number;
  interleaved = interleaved || span.end != field.whole.begin;
  span.end = field.whole.end;
  last_value = field.value;
  value_bytes += field.value.size();
}

ListSource::ListSource(uint64_t size, SourcePtr file, const ListFields& fields, Layout layout,
                       Label label)
    : ByteSource(size),
      file_(std::move(file)),
      fields_(fields),
      layout_(layout),
      label_(std::move(label)) {}

uint64_t ListSource::measure(const ByteSource& file, const ListFields& fields, Layout layout) {
  if (layout.type != Type::Varint) {
    const bool has_lengths = layout.type == Type::Delimited;
    return fields.value_bytes + (has_lengths ? fields.occurrences * sizeof(uint32_t) : 0);
  }
  Reader reader(file);
  uint64_t count = 0;
  for (Range rest = fields.span; rest.size() != 0;) {
    Field field = reader.take_field(rest);
    for (; belongs_to(field, fields, layout.type) && field.value.size() != 0; ++count) {
      reader.take_varint(field.value);
    }
  }
  return count * layout.value_size;
}

SourcePtr ListSource::stored_fields() const {
  return fields_.interleaved ? nullptr
                             : slice_source(file_, fields_.span.begin, fields_.span.size());
}

Error ListSource::wrong_count() const {
  return {ErrorCode::InvalidInput, "holds a number of values that does not fit its shape",
          label_.file, label_.subject};
}

/// Whether the bytes in the file are already the tensor's.
bool ListSource::is_verbatim() const {
  const bool is_fixed = layout_.type == Type::Fixed32 || layout_.type == Type::Fixed64;
  return is_fixed && fields_.occurrences == 1;
}

bool ListSource::begin_next_field(Reader& reader, Cursor& cursor) const {
  while (cursor.fields.size() != 0) {
    const Field field = reader.take_field(cursor.fields);
    const bool has_values = field.value.size() != 0 || layout_.type == Type::Delimited;
    if (belongs_to(field, fields_, layout_.type) && has_values) {
      cursor.values = field.value;
      return true;
    }
  }
  return false;
}

/// Steps over one value, copying to `out` the part that falls in it. False at the end.
bool ListSource::decode_one(Reader& reader, Cursor& cursor, uint64_t out_offset, Bytes out) const {
  if (cursor.values.size() == 0 && !begin_next_field(reader, cursor)) {
    return false;
  }
  const auto emit = [&](uint64_t value, unsigned size) {
    copy_overlap(std::as_bytes(std::span(&value, 1)).first(size), cursor.decoded, out, out_offset);
    cursor.decoded += size;
  };
  if (layout_.type != Type::Delimited) {
    emit(reader.take_number(cursor.values, layout_.type), layout_.value_size);
    return true;
  }
  const Range text = std::exchange(cursor.values, {});
  emit(text.size(), sizeof(uint32_t));
  const uint64_t begin = std::max(cursor.decoded, out_offset);
  const uint64_t end = std::min(cursor.decoded + text.size(), out_offset + out.size());
  if (begin < end) {
    file_->read(text.begin + begin - cursor.decoded, out.subspan(begin - out_offset, end - begin));
  }
  cursor.decoded += text.size();
  return true;
}

void ListSource::build_index() const {
  Reader reader(*file_);
  Cursor cursor = {.fields = fields_.span};
  std::vector<Cursor> index = {cursor};
  try {
    while (decode_one(reader, cursor, 0, {})) {
      if (cursor.decoded - index.back().decoded >= kIndexSpacing) {
        index.push_back(cursor);
      }
    }
  } catch (const Error& error) {
    throw error.located(label_.file, label_.subject);
  }
  if (cursor.decoded != size()) {
    throw wrong_count();
  }
  index_ = std::move(index);
}

void ListSource::validate() const {
  const std::scoped_lock lock(index_mutex_);
  if (index_.empty() && !is_verbatim()) {
    build_index();
  }
}

void ListSource::decode(uint64_t offset, Bytes out) const {
  if (is_verbatim()) {
    file_->read(fields_.last_value.begin + offset, out);
    return;
  }
  validate();
  Reader reader(*file_);
  Cursor cursor = *(std::ranges::upper_bound(index_, offset, {}, &Cursor::decoded) - 1);
  while (cursor.decoded < offset + out.size()) {
    if (!decode_one(reader, cursor, offset, out)) {
      throw wrong_count();
    }
  }
}

}  // namespace graftwork::wire
