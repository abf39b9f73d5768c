#pragma once

#include <mutex>
#include <vector>

#include "formats/wire.h"

namespace graftwork::wire {

/// Where a repeated field, such as a tensor's list of floats, lies in a file.
struct ListFields {
  uint32_t number = 0;  ///< 0 if there is none.
  Range span;           ///< From its first occurrence to the end of its last.
  Range last_value;
  uint64_t occurrences = 0;
  uint64_t value_bytes = 0;
  bool interleaved = false;  ///< Whether other fields lie inside `span`.
  bool mixed = false;        ///< Whether fields with several numbers were noted.

  void note(const Field& field);
};

/// The values of a repeated field as a tensor's bytes, decoded on demand.
class ListSource : public ByteSource {
 public:
  struct Layout {
    Type type = Type::Varint;  ///< Of one value. Delimited ones are strings.
    unsigned value_size = 0;   ///< Bytes of output for each number.
  };

  /// Where the list is, for errors found when it is read.
  struct Label {
    std::filesystem::path file;
    std::string subject;
  };

  ListSource(uint64_t size, SourcePtr file, const ListFields& fields, Layout layout, Label label);

  /// The bytes that the list decodes to. Takes a pass over it if it holds varints.
  static uint64_t measure(const ByteSource& file, const ListFields& fields, Layout layout);

  /// The fields as the file has them, tags included; null if others lie between them.
  SourcePtr stored_fields() const;

  uint32_t field_number() const { return fields_.number; }

  /// Throws unless the list decodes to this source's size.
  void validate() const;

 protected:
  void decode(uint64_t offset, Bytes out) const;
  Error wrong_count() const;

 private:
  void read_range(uint64_t offset, Bytes out) const override { decode(offset, out); }

  /// A place between two values from which decoding can start.
  struct Cursor {
    Range fields;  ///< Those not yet begun.
    Range values;  ///< What is left of the current one.
    uint64_t decoded = 0;
  };

  bool is_verbatim() const;
  bool begin_next_field(Reader& reader, Cursor& cursor) const;
  bool decode_one(Reader& reader, Cursor& cursor, uint64_t out_offset, Bytes out) const;
  void build_index() const;

  SourcePtr file_;
  ListFields fields_;
  Layout layout_;
  Label label_;
  mutable std::mutex index_mutex_;
  mutable std::vector<Cursor> index_;  ///< Empty until first needed, then fixed.
};

}  // namespace graftwork::wire
