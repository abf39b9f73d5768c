#include "commands/language_runs.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graftwork/language/generate.h"
#include "internal/base/text.h"

namespace graftwork::commands {
namespace {

constexpr uint64_t kUsualNewTokens = 64;

LanguageModel open_language_model(const ModelSource& source, const RuntimeOptions& runtime) {
  if (source.model) {
    throw misuse("text needs the path of a model, since its tokenizer lies beside it");
  }
  return {source.path, runtime};
}

bool has_tokenizer(const LanguageModel& model) {
  return std::filesystem::exists(model.folder() / "tokenizer.json");
}

}  // namespace

Report generate_text(const ModelSource& source, const std::string& prompt,
                     std::optional<uint64_t> max_new_tokens, const RuntimeOptions& runtime,
                     const Context& context) {
  const LanguageModel model = open_language_model(source, runtime);
  const auto limit =
      static_cast<int64_t>(std::min<uint64_t>(max_new_tokens.value_or(kUsualNewTokens), INT32_MAX));
  const Generation result =
      generate(model, Tokenizer(model.folder(), context.python), prompt, limit);
  const double rate = static_cast<double>(std::ssize(result.tokens) - 1) / result.decoding_seconds;
  const bool has_rate = result.tokens.size() > 1;
  Report report = {.document = {{"input", source.to_json()},
                                {"text", result.text},
                                {"prompt_tokens", result.prompt},
                                {"tokens", result.tokens},
                                {"prompt_seconds", result.prompt_seconds},
                                {"tokens_per_second", has_rate ? Json(rate) : Json()}}};
  const std::string whole = prompt + result.text;
  for (const auto line : std::views::split(whole, '\n')) {
    report.text.line({line.begin(), line.end()});
  }
  report.text.line();
  report.text.line(fmt::format("{} in {:.3f} s, then {}{}",
                               count_of(result.prompt.size(), "prompt token"),
                               result.prompt_seconds, count_of(result.tokens.size(), "token"),
                               has_rate ? fmt::format(" at {:.1f} tokens a second", rate) : ""));
  return report;
}

Report compare_text(const ModelSource& expected, const ModelSource& actual, const std::string& file,
                    const TextSettings& cutting, const RuntimeOptions& runtime,
                    const Context& context) {
  const LanguageModel first = open_language_model(expected, runtime);
  const LanguageModel second = open_language_model(actual, runtime);
  const TextOptions options =
      cutting.get(std::min(first.context_length(), second.context_length()));
  const auto sequences_for = [&](const LanguageModel& model) {
    return read_sequences(file, Tokenizer(model.folder(), context.python), options);
  };
  const std::vector<Tokens> sequences =
      sequences_for(has_tokenizer(first) || !has_tokenizer(second) ? first : second);
  if (has_tokenizer(first) && has_tokenizer(second) && sequences != sequences_for(second)) {
    throw Error(ErrorCode::InvalidInput,
                "has a tokenizer that cuts the text otherwise than the first model's", actual.path);
  }
  const TextComparison result = compare_on_text(first, second, sequences, context.execution());
  Report report = {.document = {{"input", expected.to_json()},
                                {"other", actual.to_json()},
                                {"sequences", sequences.size()},
                                {"tokens", result.tokens},
                                {"perplexity", result.expected_perplexity},
                                {"other_perplexity", result.actual_perplexity},
                                {"kl_divergence", result.mean_divergence},
                                {"top1_agreement", result.top_agreement}}};
  report.text.line(fmt::format("On {} in {}:", count_of(result.tokens, "token"),
                               count_of(sequences.size(), "sequence")));
  report.text.table(
      {{"perplexity of " + expected.path, fmt::format("{:.3f}", result.expected_perplexity)},
       {"perplexity of " + actual.path, fmt::format("{:.3f}", result.actual_perplexity)},
       {"mean KL divergence", fmt::format("{:.3g}", result.mean_divergence)},
       {"top-1 agreement", fmt::format("{:.1f}%", 100 * result.top_agreement)}});
  return report;
}

void allow_only(const Options& given, std::initializer_list<std::string_view> allowed,
                std::string_view cause) {
  constexpr auto kOfEveryRun =
      std::to_array<std::string_view>({"model", "threads", "verbose", "python", "onnxruntime_lib",
                                       "providers", "provider_options", "provider_lib"});
  Options others = given;
  std::erase_if(others, [&](const Option& each) {
    return std::ranges::count(allowed, each.keyword()) +
               std::ranges::count(kOfEveryRun, each.keyword()) !=
           0;
  });
  refuse_given(given, others, cause);
}

}  // namespace graftwork::commands
