#pragma once

#include "commands/options/types.h"
#include "graftwork/language/text.h"

namespace graftwork::commands {

/// How a text file is cut into sequences of tokens.
class TextSettings {
 public:
  Options options() {
    return {option::number("--sequence-length", "Tokens in each sequence of a text (default: 512)",
                           &length_),
            option::number("--max-sequences", "The most of those to take (default: 128)", &count_)};
  }

  bool is_given() const { return length_ || count_; }

  /// No sequence is longer than `context` by default.
  TextOptions get(int64_t context) const {
    const TextOptions usual;
    const auto or_usual = [](std::optional<uint64_t> given, int64_t other) {
      return given ? static_cast<int64_t>(std::min<uint64_t>(*given, INT32_MAX)) : other;
    };
    return {or_usual(length_, std::min(usual.sequence_length, context)),
            or_usual(count_, usual.max_sequences)};
  }

  bool operator==(const TextSettings&) const = default;

 private:
  std::optional<uint64_t> length_;
  std::optional<uint64_t> count_;
};

}  // namespace graftwork::commands
