#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "graftwork/formats/arrays/samples.h"

namespace graftwork {

using Tokens = std::vector<int64_t>;

/// A folder's tokenizer.json, run by the `tokenizers` package in another process.
class Tokenizer {
 public:
  Tokenizer(const std::filesystem::path& folder, const std::string& python);
  ~Tokenizer();
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  /// Without the tokens that start every sequence.
  Tokens encode(const std::string& text) const;
  std::string decode(const Tokens& tokens) const;

  /// Those, such as one for the beginning of the text.
  const Tokens& prefix() const { return prefix_; }

 private:
  struct Host;

  std::unique_ptr<Host> host_;
  Tokens prefix_;
};

struct TextOptions {
  int64_t sequence_length = 512;
  int64_t max_sequences = 128;
};

/// Whether the path is a file, and none of arrays.
bool is_text_file(const std::filesystem::path& path);

/// Plain text is cut into sequences. In JSON Lines, each record's "text" is cut by itself. If that
/// gives too many, they are taken evenly from all over the file.
std::vector<Tokens> read_sequences(const std::filesystem::path& path, const Tokenizer& tokenizer,
                                   const TextOptions& options);

/// As "input_ids", in one set for each length.
std::vector<Sample> as_samples(const std::vector<Tokens>& sequences);

}  // namespace graftwork
