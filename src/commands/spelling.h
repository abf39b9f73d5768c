#pragma once

#include <string>

#include "internal/commands/command.h"

namespace graftwork::commands {

/// How the library's messages refer to the option with that keyword: "the option `input_shapes`".
/// With a value they write "the option `opset=18`".
std::string mention(const std::string& keyword);

/// Rewrites those words as the caller writes the option.
///
/// A way out follows a semicolon, and ends at the next one, at a full stop or at a parenthesis. It
/// is dropped if it offers an option that the command lacks.
class Speller {
 public:
  /// For a step of a pipeline, whose other options are still to be spelled.
  enum class Others : uint8_t { Drop, Keep };

  /// The options must outlive it.
  Speller(const Options& options, Spelling spelling, Others others = Others::Drop)
      : options_(&options), spelling_(spelling), others_(others) {}

  std::string spell(std::string text) const;
  Error spell(const Error& error) const;

  /// Its text, its warnings and each "reason" in its document.
  void spell(Report& report) const;

 private:
  void spell_reasons(Json& document) const;

  const Options* options_;
  Spelling spelling_;
  Others others_;
};

}  // namespace graftwork::commands
