#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "formats/tensorflow/text_format.h"
#include "formats/tensorflow/text_schema.h"
#include "internal/base/scratch.h"

namespace graftwork::tf {
namespace {

constexpr uint64_t kPrintedAtOnce = uint64_t{128} << 10;
constexpr size_t kLongestEscape = 4;

struct Escape {
  std::array<char, kLongestEscape> letters{};
  size_t length = 0;
};

constexpr Escape escape_of(unsigned byte) {
  const auto letter = static_cast<char>(byte);
  if (letter == '"' || letter == '\'' || letter == '\\') {
    return {{'\\', letter}, 2};
  }
  if (byte >= ' ' && byte <= '~') {
    return {{letter}, 1};
  }
  const auto digit = [&](unsigned shift) { return static_cast<char>('0' + (byte >> shift & 7)); };
  return {{'\\', digit(6), digit(3), digit(0)}, kLongestEscape};
}

constexpr std::array<Escape, 256> kEscapes = [] {
  std::array<Escape, 256> escapes;
  for (unsigned byte = 0; byte < escapes.size(); ++byte) {
    escapes.at(byte) = escape_of(byte);
  }
  return escapes;
}();

std::string format_number(uint64_t bits, FieldKind kind) {
  switch (kind) {
    case FieldKind::Float:
      return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case FieldKind::Double:
      return fmt::format("{}", std::bit_cast<double>(bits));
    case FieldKind::Bool:
      return bits != 0 ? "true" : "false";
    case FieldKind::Unsigned:
    case FieldKind::Fixed64:
      return std::to_string(bits);
    default:
      const std::string name =
          kind == FieldKind::Signed ? "" : enumerator_name(kind, static_cast<int32_t>(bits));
      return name.empty() ? std::to_string(static_cast<int64_t>(bits)) : name;
  }
}

class TextPrinter {
 public:
  TextPrinter(const ByteSource& binary, const OutputFile& output, ProgressMeter& meter)
      : binary_(&binary), reader_(binary), output_(&output), meter_(&meter) {}

  uint64_t print(std::string_view message) && {
    print_fields({0, binary_->size()}, message, 0);
    flush();
    return written_;
  }

 private:
  void flush() {
    output_->write(written_, bytes_of(text_));
    written_ += text_.size();
    text_.clear();
  }

  void print_line(int depth, std::string_view name, std::string_view rest) {
    text_.append(2 * static_cast<size_t>(depth), ' ').append(name).append(rest);
    if (text_.size() >= kPrintedAtOnce) {
      flush();
    }
  }

  void print_escaped(wire::Range range) {
    for (uint64_t offset = range.begin; offset < range.end; offset += kPrintedAtOnce) {
      const Scratch chunk(std::min(kPrintedAtOnce, range.end - offset));
      binary_->read(offset, chunk.bytes());
      size_t length = text_.size();
      text_.resize(length + kLongestEscape * chunk.bytes().size());
      for (const std::byte byte : chunk.bytes()) {
        const Escape& escape = kEscapes[static_cast<uint8_t>(byte)];
        std::ranges::copy(escape.letters, &text_[length]);
        length += escape.length;
      }
      text_.resize(length);
      meter_->advance(chunk.bytes().size());
      print_line(0, {}, {});
    }
  }

  void print_field(wire::Field stored, const FieldSchema& field, int depth) {
    if (field.kind == FieldKind::Message) {
      print_line(depth, field.name, " {\n");
      print_fields(stored.value, field.message, depth + 1);
      print_line(depth, "}", "\n");
    } else if (field.kind == FieldKind::Text) {
      print_line(depth, field.name, ": \"");
      print_escaped(stored.value);
      text_ += "\"\n";
    } else {
      while (stored.value.size() != 0) {
        const uint64_t bits = reader_.take_number(stored.value, field.wire_type());
        print_line(depth, field.name, ": " + format_number(bits, field.kind) + "\n");
      }
    }
  }

  void print_fields(wire::Range rest, std::string_view message, int depth) {
    if (depth > kDeepestMessage) {
      throw Error(ErrorCode::LimitExceeded,
                  fmt::format("is nested more than {} deep", kDeepestMessage));
    }
    const MessageSchema& schema = message_schema(message);
    while (rest.size() != 0) {
      const wire::Field stored = reader_.take_field(rest);
      const FieldSchema* const field = schema.find(stored.number);
      if (field == nullptr ||
          (stored.type != field->wire_type() && stored.type != wire::Type::Delimited)) {
        throw Error(ErrorCode::Unsupported,
                    fmt::format("field {} of a {} has no name, so text would lose it; save a .pb",
                                stored.number, message),
                    output_->target());
      }
      print_field(stored, *field, depth);
    }
  }

  const ByteSource* binary_;
  wire::Reader reader_;
  const OutputFile* output_;
  ProgressMeter* meter_;
  std::string text_;
  uint64_t written_ = 0;
};

}  // namespace

uint64_t print_text(const ByteSource& binary, std::string_view message, const OutputFile& output,
                    ProgressMeter& meter) {
  return TextPrinter(binary, output, meter).print(message);
}

}  // namespace graftwork::tf
