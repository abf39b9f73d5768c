#include <fmt/format.h>

#include <bit>
#include <charconv>

#include "formats/tensorflow/text_format.h"
#include "formats/tensorflow/text_scanner.h"
#include "formats/tensorflow/text_schema.h"
#include "graftwork/graph/names.h"
#include "internal/base/text.h"
#include "internal/graph/lookup.h"

namespace graftwork::tf {
namespace {

std::optional<uint64_t> to_integer(std::string_view word, bool may_be_negative) {
  const bool is_negative = may_be_negative && word.starts_with('-');
  word.remove_prefix(is_negative ? 1 : 0);
  int base = word.starts_with('0') ? 8 : 10;
  if (word.starts_with("0x") || word.starts_with("0X")) {
    word.remove_prefix(2);
    base = 16;
  }
  uint64_t number = 0;
  const char* const end = std::to_address(word.end());
  const auto [rest, status] = std::from_chars(std::to_address(word.begin()), end, number, base);
  const uint64_t largest =
      may_be_negative ? uint64_t{INT64_MAX} + (is_negative ? 1 : 0) : UINT64_MAX;
  if (status != std::errc() || rest != end || number > largest) {
    return std::nullopt;
  }
  return is_negative ? 0 - number : number;
}

std::optional<uint64_t> to_float_bits(std::string word, bool is_double) {
  word = lower_case(word);
  if (word.ends_with('f') && !word.ends_with("inf")) {
    word.pop_back();
  }
  const std::optional<double> number = to_number<double>(word);
  if (!number) {
    return std::nullopt;
  }
  const float narrow = to_number<float>(word).value_or(static_cast<float>(*number));
  return is_double ? std::bit_cast<uint64_t>(*number) : std::bit_cast<uint32_t>(narrow);
}

std::optional<uint64_t> to_bits(const std::string& word, FieldKind kind) {
  switch (kind) {
    case FieldKind::Float:
    case FieldKind::Double:
      return to_float_bits(word, kind == FieldKind::Double);
    case FieldKind::Bool:
      if (word == "true" || word == "True" || word == "t") {
        return 1;
      }
      return word == "false" || word == "False" || word == "f" ? 0 : to_integer(word, false);
    case FieldKind::DataType:
    case FieldKind::FullTypeId:
      if (const std::optional<int32_t> value = enumerator_value(kind, word)) {
        return *value;
      }
      return to_integer(word, true);
    default:
      return to_integer(word, kind == FieldKind::Signed);
  }
}

class TextParser {
 public:
  explicit TextParser(const SourcePtr& text) : scanner_(text) {}

  /// With no schema, the fields are passed over.
  Rope parse_fields(const MessageSchema* schema, int closer, int depth) {
    if (depth > kDeepestMessage) {
      throw scanner_.fault(fmt::format("is nested more than {} deep", kDeepestMessage));
    }
    Rope message;
    while (scanner_.peek() != closer) {
      const FieldSchema* const field = take_field_name(schema);
      scanner_.take(':');
      if (scanner_.take('[')) {
        parse_list(field, message, depth);
      } else {
        parse_value(field, message, depth);
      }
      if (!scanner_.take(',')) {
        scanner_.take(';');
      }
    }
    return message;
  }

 private:
  /// Null for a field that is to be passed over.
  const FieldSchema* take_field_name(const MessageSchema* schema) {
    const bool is_extension = scanner_.take('[');
    const std::string name = scanner_.take_word();
    if (name.empty() || (is_extension && !scanner_.take(']'))) {
      throw scanner_.fault(scanner_.peek() == TextScanner::kEnd
                               ? "ends inside a message; the file may be cut off"
                               : "expected the name of a field");
    }
    const FieldSchema* const field = schema != nullptr ? schema->find(name) : nullptr;
    if (field == nullptr && schema != nullptr && !schema->has_more_fields) {
      std::vector<std::string> names;
      for (const FieldSchema& each : schema->fields) {
        names.emplace_back(each.name);
      }
      throw scanner_.fault(
          fmt::format("there is no field '{}'{}", name, suggest_names(name, names)));
    }
    return field;
  }

  void parse_list(const FieldSchema* field, Rope& message, int depth) {
    for (bool is_first = true; !scanner_.take(']'); is_first = false) {
      if (!is_first && !scanner_.take(',')) {
        throw scanner_.fault("expected ',' or ']'");
      }
      parse_value(field, message, depth);
    }
  }

  Rope parse_message(const MessageSchema* schema, int depth) {
    const char closer = scanner_.peek() == '<' ? '>' : '}';
    if (!scanner_.take('{') && !scanner_.take('<')) {
      throw scanner_.fault("expected '{'");
    }
    Rope message = parse_fields(schema, closer, depth + 1);
    scanner_.take(closer);
    return message;
  }

  void skip_value(int depth) {
    const int next = scanner_.peek();
    if (next == '"' || next == '\'') {
      scanner_.take_strings();
    } else if (scanner_.take_word().empty()) {
      parse_message(nullptr, depth);
    }
  }

  void parse_value(const FieldSchema* field, Rope& message, int depth) {
    if (field == nullptr) {
      skip_value(depth);
    } else if (field->kind == FieldKind::Message) {
      wire::append_delimited(message, field->number,
                             parse_message(&message_schema(field->message), depth));
    } else if (field->kind == FieldKind::Text) {
      wire::append_delimited(message, field->number, scanner_.take_strings());
    } else {
      const std::string word = scanner_.take_word();
      const std::optional<uint64_t> bits = to_bits(word, field->kind);
      if (!bits) {
        throw scanner_.fault(fmt::format("'{}' is no value for {}", word, field->name));
      }
      message.append(wire::number_field(field->number, field->wire_type(), *bits));
    }
  }

  TextScanner scanner_;
};

}  // namespace

std::string first_field_name(const SourcePtr& text) {
  TextScanner scanner(text);
  const std::string name = scanner.take_word();
  return scanner.take(':') || scanner.take('{') || scanner.take('<') ? name : "";
}

SourcePtr parse_text(const SourcePtr& text, std::string_view message) {
  return TextParser(text).parse_fields(&message_schema(message), TextScanner::kEnd, 0).finish();
}

}  // namespace graftwork::tf
