#include "graftwork/language/generate.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "graftwork/formats/onnx/load.h"
#include "graftwork/formats/safetensors/checkpoint.h"
#include "graftwork/language/convert.h"
#include "internal/base/parallel.h"
#include "internal/calibration/step_progress.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"
#include "language/generation_settings.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kPast = "past_key_values";

Tensor one_row(const Tokens& values) {
  return reshape_tensor(Tensor::from_integers(values), {1, std::ssize(values)});
}

Tensor empty_past(const Value& input, int64_t head_size) {
  const std::vector<Dimension> sizes = input.type.shape.value_or(std::vector<Dimension>());
  if (sizes.size() != 4 || !sizes[1].is_fixed() || (!sizes[3].is_fixed() && head_size <= 0)) {
    throw Error(ErrorCode::Unsupported, "is not [batch, heads, length, size] with fixed heads", {},
                describe("input", input.name()));
  }
  return {input.type.dtype,
          {1, sizes[1].size.value_or(0), 0,
           sizes[3].is_fixed() ? sizes[3].size.value_or(0) : head_size},
          memory_source({})};
}

/// Throws unless its largest is finite.
std::vector<float> row_of(const Tensor& logits, int64_t row) {
  std::vector<float> values(logits.shape()[1]);
  logits.source()->read(row * values.size() * sizeof(float),
                        std::as_writable_bytes(std::span(values)));
  if (std::ranges::any_of(values,
                          [](float value) { return std::isnan(value) || value == INFINITY; })) {
    throw Error(ErrorCode::CheckFailed, "a model gives logits that are NaN or infinite");
  }
  return values;
}

int64_t best_of(const std::vector<float>& logits) {
  return std::ranges::max_element(logits) - logits.begin();
}

double log_of_sum(const std::vector<float>& logits) {
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    sum += std::exp(logit - largest);
  }
  return largest + std::log(sum);
}

struct TokenScores {
  double expected_loss = 0;
  double actual_loss = 0;
  double divergence = 0;
  double agreement = 0;
};

TokenScores score_token(const std::vector<float>& expected, const std::vector<float>& actual,
                        int64_t next) {
  const double expected_sum = log_of_sum(expected);
  const double actual_sum = log_of_sum(actual);
  double divergence = 0;
  for (size_t token = 0; token < expected.size(); ++token) {
    const double logarithm = expected[token] - expected_sum;
    const double share = std::exp(static_cast<float>(logarithm));
    divergence += share > 0 ? share * (logarithm - (actual[token] - actual_sum)) : 0;
  }
  return {expected_sum - expected.at(next), actual_sum - actual.at(next), std::max(divergence, 0.0),
          best_of(expected) == best_of(actual) ? 1.0 : 0.0};
}

}  // namespace

LanguageModel::LanguageModel(const fs::path& path, const RuntimeOptions& runtime) {
  const bool is_converted = !is_checkpoint(path);
  folder_ = is_converted ? path.parent_path() : path;
  const Model model =
      is_converted ? load_onnx(path)
                   : convert_decoder(path, {.dtype = DType::Float32, .keeps_codes = false}).model;
  try {
    const language::Limits limits = language::find_limits(model, folder_);
    end_tokens_ = limits.end_tokens;
    context_length_ = limits.context;
    restart_length_ = limits.restart_length;
    for (const Value* const input : model.graph->inputs()) {
      if (input->name().starts_with(kPast)) {
        empty_cache_.push_back({input->name(), empty_past(*input, limits.head_size)});
      }
    }
    if (model.graph->find_value("input_ids") == nullptr ||
        model.graph->find_value("logits") == nullptr) {
      throw Error(ErrorCode::Unsupported, "is no language model from 'input_ids' to 'logits'");
    }
  } catch (const Error& error) {
    throw error.located(path);
  }
  runner_ = std::make_unique<Runner>(model, RunnerOptions{.runtime = runtime});
}

Tensor LanguageModel::advance(const Tokens& more, State& state) const {
  const int64_t known = std::ssize(state.tokens);
  const bool restarts = known <= restart_length_ && known + std::ssize(more) > restart_length_;
  const int64_t first = empty_cache_.empty() || restarts ? 0 : known;
  Sample inputs = first == 0 ? Sample(empty_cache_) : std::move(state.cache);
  state.tokens.insert(state.tokens.end(), more.begin(), more.end());
  Tokens positions(state.tokens.size() - first);
  std::iota(positions.begin(), positions.end(), first);
  inputs.push_back({"input_ids", one_row({state.tokens.begin() + first, state.tokens.end()})});
  inputs.push_back({"attention_mask", one_row(Tokens(state.tokens.size(), 1))});
  inputs.push_back({"position_ids", one_row(positions)});
  const Sample outputs = runner_->run(inputs).outputs;
  const auto output = [&](const std::string& name) {
    const Tensor* const tensor = find_tensor(outputs, name);
    if (tensor == nullptr) {
      throw Error(ErrorCode::Unsupported, "is missing from the language model", {},
                  describe("output", name));
    }
    return *tensor;
  };
  state.cache.clear();
  for (const auto& [name, empty] : empty_cache_) {
    state.cache.push_back({name, output("present" + name.substr(kPast.size()))});
  }
  const Tensor logits = cast_tensor(output("logits"), DType::Float32);
  const int64_t vocabulary =
      logits.shape().empty() ? 1 : std::max<int64_t>(logits.shape().back(), 1);
  return reshape_tensor(logits,
                        {static_cast<int64_t>(logits.element_count()) / vocabulary, vocabulary});
}

Generation generate(const LanguageModel& model, const Tokenizer& tokenizer,
                    const std::string& prompt, int64_t max_new_tokens) {
  Generation result = {.prompt = tokenizer.prefix()};
  const Tokens own = tokenizer.encode(prompt);
  if (own.size() >= result.prompt.size() &&
      std::ranges::equal(result.prompt, std::span(own).first(result.prompt.size()))) {
    result.prompt.clear();  // A chat template has them already.
  }
  result.prompt.insert(result.prompt.end(), own.begin(), own.end());
  if (result.prompt.empty() || std::ssize(result.prompt) > model.context_length()) {
    throw Error(ErrorCode::InvalidArgument,
                "the prompt is empty, or longer than the model's context");
  }
  LanguageModel::State state;
  for (Tokens more = result.prompt; std::ssize(result.tokens) < max_new_tokens;) {
    const auto start = std::chrono::steady_clock::now();
    const Tensor logits = model.advance(more, state);
    more = {best_of(row_of(logits, logits.shape()[0] - 1))};
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    (result.tokens.empty() ? result.prompt_seconds : result.decoding_seconds) += taken.count();
    result.tokens.push_back(more.front());
    if (std::ranges::count(model.end_tokens(), more.front()) != 0 ||
        std::ssize(state.tokens) >= model.context_length()) {
      break;
    }
  }
  // Alone, the new tokens would lose the space before the first.
  state.tokens = result.prompt;
  state.tokens.insert(state.tokens.end(), result.tokens.begin(), result.tokens.end());
  const std::string start = tokenizer.decode(result.prompt);
  const std::string whole = tokenizer.decode(state.tokens);
  result.text =
      whole.starts_with(start) ? whole.substr(start.size()) : tokenizer.decode(result.tokens);
  return result;
}

TextComparison compare_on_text(const LanguageModel& expected, const LanguageModel& actual,
                               const std::vector<Tokens>& sequences, const Execution& execution) {
  calibration::StepProgress steps(execution, "comparing", static_cast<double>(sequences.size()));
  TokenScores sum;
  uint64_t count = 0;
  for (const Tokens& sequence : sequences) {
    const auto logits_of = [&](const LanguageModel& model) {
      LanguageModel::State state;
      return model.advance(sequence, state);
    };
    const Tensor wanted = logits_of(expected);
    const Tensor got = logits_of(actual);
    if (wanted.shape() != got.shape() || wanted.shape()[0] != std::ssize(sequence) ||
        std::ranges::max(sequence) >= wanted.shape()[1]) {
      throw Error(
          ErrorCode::InvalidInput,
          fmt::format("the models give logits of {} and {} for {} tokens",
                      format_shape(wanted.shape()), format_shape(got.shape()), sequence.size()));
    }
    std::vector<TokenScores> scores(sequence.size() - 1);
    parallel_for(scores.size(), execution, [&](uint64_t place) {
      const auto row = static_cast<int64_t>(place);
      scores[place] = score_token(row_of(wanted, row), row_of(got, row), sequence[place + 1]);
    });
    for (const TokenScores& each : scores) {
      sum = {sum.expected_loss + each.expected_loss, sum.actual_loss + each.actual_loss,
             sum.divergence + each.divergence, sum.agreement + each.agreement};
    }
    count += scores.size();
    steps.advance(1);
  }
  const auto tokens = static_cast<double>(count);
  return {count, std::exp(sum.expected_loss / tokens), std::exp(sum.actual_loss / tokens),
          sum.divergence / tokens, sum.agreement / tokens};
}

}  // namespace graftwork
