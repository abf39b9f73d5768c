#pragma once

#include <string>

#include "graftwork/tensor/source.h"
#include "internal/tensor/rope.h"

namespace graftwork::tf {

/// Splits protobuf's text format into words, marks and strings, through a small window.
class TextScanner {
 public:
  static constexpr int kEnd = -1;

  /// UTF-16 is converted, and a byte-order mark passed over.
  explicit TextScanner(SourcePtr text);

  /// The next character after spaces and comments, or `kEnd`.
  int peek();

  /// Takes the next character if it is that one.
  bool take(char mark);

  /// A name or a number; empty if none comes next.
  std::string take_word();

  /// One or more quoted strings in a row, unescaped. Long ones are lazy.
  Rope take_strings();

  /// An error at the current line.
  Error fault(const std::string& cause) const;

 private:
  class LongString;

  TextScanner(SourcePtr text, uint64_t position) : text_(std::move(text)), position_(position) {}

  int current();
  void take_string(Rope& out);

  /// Unescapes until `out` has `wanted` bytes, or a few more. False if the closing quote came
  /// first.
  bool unescape(char quote, std::string& out, size_t wanted);
  void unescape_one(std::string& out);
  uint32_t take_digits(unsigned base, unsigned most);

  SourcePtr text_;
  uint64_t position_ = 0;
  uint64_t line_ = 1;
  std::string window_;
  uint64_t window_begin_ = 0;
};

}  // namespace graftwork::tf
