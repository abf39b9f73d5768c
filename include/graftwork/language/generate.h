#pragma once

#include <filesystem>
#include <memory>

#include "graftwork/language/text.h"
#include "graftwork/runtime/runner.h"

namespace graftwork {

/// A decoder on ONNX Runtime, with all its weights in memory.
class LanguageModel {
 public:
  /// A checkpoint, which runs in float32 on the values that its weights stand for, or an ONNX model
  /// from "input_ids" to "logits". That may have a mask, positions and a cache.
  LanguageModel(const std::filesystem::path& path, const RuntimeOptions& runtime);

  /// The one with its tokenizer.
  const std::filesystem::path& folder() const { return folder_; }
  const Tokens& end_tokens() const { return end_tokens_; }

  /// The tokens so far, and what the model has kept of them.
  struct State {
    Tokens tokens;
    Sample cache;
  };

  /// Adds the tokens, and returns the float32 logits of at least those, as [length, vocabulary].
  Tensor advance(const Tokens& more, State& state) const;

  int64_t context_length() const { return context_length_; }

 private:
  std::filesystem::path folder_;
  Tokens end_tokens_;
  int64_t context_length_ = INT64_MAX;
  int64_t restart_length_ = 0;
  Sample empty_cache_;
  std::unique_ptr<Runner> runner_;
};

struct Generation {
  std::string text;  ///< Without the prompt.
  Tokens prompt;
  Tokens tokens;
  double prompt_seconds = 0;
  double decoding_seconds = 0;  ///< For all tokens but the first.
};

/// Greedily, until an end token, the limit or the end of the context.
Generation generate(const LanguageModel& model, const Tokenizer& tokenizer,
                    const std::string& prompt, int64_t max_new_tokens);

struct TextComparison {
  uint64_t tokens = 0;  ///< That were predicted.
  double expected_perplexity = 0;
  double actual_perplexity = 0;
  double mean_divergence = 0;  ///< Kullback-Leibler, in nats.
  double top_agreement = 0;    ///< The share of tokens at which both would choose the same.
};

/// Throws if either gives a value that is not finite, or if their vocabularies differ in size.
TextComparison compare_on_text(const LanguageModel& expected, const LanguageModel& actual,
                               const std::vector<Tokens>& sequences, const Execution& execution);

}  // namespace graftwork
