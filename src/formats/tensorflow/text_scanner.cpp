#include "formats/tensorflow/text_scanner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "internal/base/limits.h"
#include "internal/base/scratch.h"
#include "internal/base/text.h"

namespace graftwork::tf {
namespace {

constexpr uint64_t kWindowBytes = 32768;
constexpr size_t kPieceBytes = 32768;
constexpr size_t kLongestWord = 400;

unsigned digit_value(int character) {
  if (character >= '0' && character <= '9') {
    return character - '0';
  }
  const int letter = character | 0x20;
  return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : UINT32_MAX;
}

}  // namespace

/// A string that is unescaped piece by piece when it is read.
class TextScanner::LongString final : public ByteSource {
 public:
  struct Piece {
    uint64_t in_text = 0;
    uint64_t in_string = 0;
  };

  LongString(uint64_t size, SourcePtr text, char quote, std::vector<Piece> pieces)
      : ByteSource(size), text_(std::move(text)), quote_(quote), pieces_(std::move(pieces)) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    const Piece& first = *(std::ranges::upper_bound(pieces_, offset, {}, &Piece::in_string) - 1);
    const uint64_t wanted = offset + out.size() - first.in_string;
    std::string bytes;
    bytes.reserve(wanted + 4);
    TextScanner(text_, first.in_text).unescape(quote_, bytes, wanted);
    copy_overlap(bytes_of(bytes), first.in_string, out, offset);
  }

  SourcePtr text_;
  char quote_;
  std::vector<Piece> pieces_;
};

TextScanner::TextScanner(SourcePtr text) : text_(std::move(text)) {
  const std::string head = text_->read_string(0, std::min<uint64_t>(text_->size(), 3));
  const bool is_utf16 = head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF");
  if (is_utf16 && text_->size() <= limits::kTextFileBytes) {
    text_ = memory_source(decode_text(text_->read_string(0, text_->size())));
  } else if (head == "\xEF\xBB\xBF") {
    position_ = head.size();
  }
}

Error TextScanner::fault(const std::string& cause) const {
  return {ErrorCode::InvalidInput, cause, {}, fmt::format("line {}", line_)};
}

int TextScanner::current() {
  if (position_ - window_begin_ >= window_.size()) {
    if (position_ >= text_->size()) {
      return kEnd;
    }
    window_begin_ = position_;
    window_.resize(std::min(kWindowBytes, text_->size() - position_));
    text_->read(position_, writable_bytes_of(window_));
  }
  return static_cast<unsigned char>(window_[position_ - window_begin_]);
}

int TextScanner::peek() {
  for (bool is_comment = false;; ++position_) {
    const int character = current();
    is_comment = character == '#' || (is_comment && character != '\n' && character != '\r');
    if (character == kEnd || !(is_comment || std::isspace(character) != 0)) {
      return character;
    }
    line_ += character == '\n' ? 1 : 0;
  }
}

bool TextScanner::take(char mark) {
  const bool is_next = peek() == mark;
  position_ += is_next ? 1 : 0;
  return is_next;
}

std::string TextScanner::take_word() {
  std::string word;
  for (int next = peek(); word.size() < kLongestWord; next = current()) {
    if (next == kEnd ||
        (std::isalnum(next) == 0 &&
         std::string_view("_-+./").find(static_cast<char>(next)) == std::string_view::npos)) {
      break;
    }
    word += static_cast<char>(next);
    ++position_;
  }
  return word;
}

uint32_t TextScanner::take_digits(unsigned base, unsigned most) {
  if (digit_value(current()) >= base) {
    throw fault("a string has an unknown escape; write a backslash as \\\\");
  }
  uint32_t number = 0;
  for (; most != 0 && digit_value(current()) < base; --most, ++position_) {
    number = number * base + digit_value(current());
  }
  return number;
}

void TextScanner::unescape_one(std::string& out) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"?";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"?";
  const int letter = current();
  if (digit_value(letter) < 8) {
    out += static_cast<char>(take_digits(8, 3));
    return;
  }
  ++position_;
  if (const size_t index = kLetters.find(static_cast<char>(letter));
      index != std::string_view::npos) {
    out += kMeanings[index];
  } else if (letter == 'U') {
    out += to_utf8(std::u32string(1, take_digits(16, 8)));
  } else if (letter == 'u') {
    std::u16string units(1, static_cast<char16_t>(take_digits(16, 4)));
    if (units >= u"\xD800" && units < u"\xDC00" && current() == '\\') {  // A surrogate pair.
      position_ += 2;
      units += static_cast<char16_t>(take_digits(16, 4));
    }
    out += to_utf8(units);
  } else {
    out += static_cast<char>(take_digits(letter == 'x' || letter == 'X' ? 16 : 0, 2));
  }
}

bool TextScanner::unescape(char quote, std::string& out, size_t wanted) {
  while (out.size() < wanted) {
    const int character = current();
    if (character == kEnd || character == '\n') {
      throw fault("a string is not closed; the file may be cut off");
    }
    ++position_;
    if (character == quote) {
      return false;
    }
    if (character == '\\') {
      unescape_one(out);
    } else {
      out += static_cast<char>(character);
    }
  }
  return true;
}

void TextScanner::take_string(Rope& out) {
  const auto quote = static_cast<char>(current());
  ++position_;
  std::vector<LongString::Piece> pieces;
  std::string bytes;
  uint64_t size = 0;
  for (bool has_more = true; has_more; size += bytes.size()) {
    pieces.push_back({position_, size});
    bytes.clear();
    has_more = unescape(quote, bytes, kPieceBytes);
  }
  if (pieces.size() == 1) {
    out.append(bytes);
  } else {
    out.append(std::make_shared<LongString>(size, text_, quote, std::move(pieces)));
  }
}

Rope TextScanner::take_strings() {
  const auto is_next = [&] { return peek() == '"' || peek() == '\''; };
  if (!is_next()) {
    throw fault("expected a string in quotes");
  }
  Rope out;
  while (is_next()) {
    take_string(out);
  }
  return out;
}

}  // namespace graftwork::tf
