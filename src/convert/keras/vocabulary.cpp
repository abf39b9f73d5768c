// Layers that turn numbers, words and texts into indices, and indices into counts.

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <numeric>

#include "convert/indexing.h"
#include "convert/keras/rules.h"
#include "convert/ragged.h"
#include "convert/rules.h"
#include "convert/tables.h"

namespace graftwork::keras {
namespace {

using convert::Ragged;

std::string read_output_mode(Settings& settings) {
  settings.require_off("sparse");
  return settings.choice("output_mode", {"int", "one_hot", "multi_hot", "count", "tf_idf"});
}

Ragged rows_of(const Expr& matrix) {
  return {as_vector(matrix), iota(size_of(matrix, 0) + 1) * size_of(matrix, 1)};
}

Expr encode_rows(const Ragged& rows, const std::string& mode, int64_t depth) {
  const Expr counts = count_in_each_row(rows, rows.splits.scalar(depth));
  return mode == "multi_hot" ? as_int64(counts > 0) : counts;
}

/// As int64.
Expr encode(const Expr& given, const std::string& mode, int64_t depth) {
  const Expr indices = as_int64(given);
  if (mode == "int") {
    return indices;
  }
  if (mode == "one_hot") {
    const bool has_spare_axis = indices.rank() > 1 && indices.size(-1) == 1;
    return as_int64(
        equal(has_spare_axis ? indices : unsqueeze(indices, {-1}), iota(indices.scalar(depth))));
  }
  if (indices.rank() == 1) {
    return squeeze(encode(unsqueeze(indices, {0}), mode, depth), {0});
  }
  require_rank(indices, 2);
  return encode_rows(rows_of(indices), mode, depth);
}

LayerBuilder category_encoding(Settings& settings) {
  const std::string mode = read_output_mode(settings);
  const int64_t depth = settings.positive("num_tokens");
  return [=](Call& call) -> Values { return {to_float(encode(call.input().data(), mode, depth))}; };
}

LayerBuilder discretization(Settings& settings) {
  settings.ignore({"num_bins", "epsilon", "dtype"});
  const std::string mode = read_output_mode(settings);
  if (settings.raw("bin_boundaries").is_null()) {
    throw unsupported("the file lacks its bin_boundaries");
  }
  const Tensor bounds = to_tensor("bin_boundaries", settings.raw("bin_boundaries"));
  return [=](Call& call) -> Values {
    const bool is_exact = call.version() == 2 && call.uncast_input().dtype() == DType::Float64;
    const Expr x = is_exact ? call.uncast_input() : call.float_input();
    const Expr bins =
        convert::places_among(cast(call.parameter("bin_boundaries", bounds), x.dtype()), x, true);
    const Expr y = encode(as_int64(bins), mode, static_cast<int64_t>(bounds.element_count()) + 1);
    return {mode != "int" ? to_float(y)
                          : cast(y, call.version() == 2 ? DType::Int64 : DType::Int32)};
  };
}

/// Its indices are that of the mask, those for unknown tokens, and then those of the tokens.
class Vocabulary {
 public:
  Vocabulary(Settings& settings, bool has_text, const Setting& mask, const Setting& unknown,
             int64_t unknown_count)
      : mode_(read_output_mode(settings)),
        has_text_(has_text),
        mask_(mask.is_null() ? std::nullopt : std::optional(text_of(mask))),
        unknown_(text_of(unknown)),
        unknown_count_(unknown_count),
        first_unknown_(mask_ && mode_ == "int" ? 1 : 0),
        tokens_(read_tokens(settings)) {
    settings.ignore(
        {"dtype", "vocabulary_size", "vocabulary_dtype", "has_input_vocabulary", "salt"});
    settings.choice("encoding", {"utf-8", "utf8", "UTF-8"});
    const bool is_hashed =
        has_text || settings.choice("oov_method", {"floormod", "farmhash"}) == "farmhash";
    settings.ignore({"oov_method"});
    if (unknown_count < 0 || (unknown_count > 1 && is_hashed) || unknown_count > kMostUnknown) {
      throw unsupported("it hashes unknown tokens to several indices, and ONNX has no such hash");
    }
    std::vector<std::string> special(first_unknown_, mask_.value_or(""));
    special.resize(first_token(), unknown_);
    const bool lists_special =
        tokens_.size() >= special.size() &&
        std::ranges::equal(special, std::span(tokens_).first(special.size()));
    tokens_.erase(tokens_.begin(), tokens_.begin() + (lists_special ? first_token() : 0));
    const int64_t most = settings.integer("max_tokens", 0);
    depth_ = settings.flag("pad_to_max_tokens") && mode_ != "int"
                 ? most
                 : first_token() + std::ssize(tokens_);
    read_idf_weights(settings);
  }

  const std::string& mode() const { return mode_; }

  /// Outside the mode "int", the mask gets an index that is not counted.
  Expr indices_of(const Expr& given) const {
    if ((given.dtype() == DType::String) != has_text_) {
      throw unsupported("it is given " + name_of(given.dtype()));
    }
    const Expr keys = has_text_ ? given : as_int64(given);
    std::vector<std::string> known = tokens_;
    Integers indices = axes_between(first_token(), first_token() + std::ssize(tokens_));
    if (mask_) {
      known.push_back(*mask_);
      indices.push_back(mode_ == "int" ? 0 : depth_);
    }
    const Expr found = convert::look_up({as_tensor(known), Tensor::from_integers(indices)}, keys,
                                        keys.scalar(unknown_count_ == 1 ? first_unknown_ : -1));
    return unknown_count_ <= 1
               ? found
               : where(found < 0,
                       op("Mod", {keys, keys.scalar(unknown_count_)}) + keys.scalar(first_unknown_),
                       found);
  }

  Expr tokens_at(const Expr& given) const {
    std::vector<std::string> all(first_unknown_, mask_.value_or(""));
    all.resize(first_token(), unknown_);
    all.insert(all.end(), tokens_.begin(), tokens_.end());
    all.push_back(unknown_);
    const Expr indices = as_int64(given);
    const Expr last = indices.scalar(std::ssize(all) - 1);
    return gather(given.builder().constant(as_tensor(all)),
                  where((indices < 0) | (indices > last), last, indices));
  }

  Expr encoded(Call& call, const Expr& indices) const {
    return weighted(call, encode(indices, mode_, depth_));
  }
  Expr encoded(Call& call, const Ragged& rows) const {
    return weighted(call, encode_rows(rows, mode_, depth_));
  }

 private:
  static constexpr int64_t kMostUnknown = 1 << 20;

  static std::string text_of(const Setting& token) {
    if (!token.is_null() && token.get<int64_t>() == nullptr &&
        token.get<std::string>() == nullptr) {
      throw bad_setting("a token", token);
    }
    return token.get<int64_t>() != nullptr ? std::to_string(*token.get<int64_t>()) : token.text();
  }

  static std::vector<std::string> read_tokens(Settings& settings) {
    std::vector<std::string> tokens;
    if (const auto* const listed = settings.raw("vocabulary").get<Setting::List>()) {
      std::ranges::transform(*listed, std::back_inserter(tokens), text_of);
      return tokens;
    }
    const std::optional<std::string>& file = settings.layer().vocabulary;
    if (!file) {
      throw unsupported(
          "the file lacks its vocabulary; give the layer a list, and save the model as .keras");
    }
    // Windows ends every line with a carriage return. Otherwise that is a part of its token.
    const bool is_from_windows =
        absl::StrContains(*file, "\r\n") &&
        !absl::StrContains(absl::StrReplaceAll(*file, {{"\r\n", ""}}), '\n');
    tokens = absl::StrSplit(*file, is_from_windows ? "\r\n" : "\n");
    // The last token may be empty, which only the size tells from a final newline.
    const int64_t size = settings.integer("vocabulary_size", 0);
    while (std::ssize(tokens) > size && tokens.back().empty()) {
      tokens.pop_back();
    }
    return tokens;
  }

  void read_idf_weights(Settings& settings) {
    const Setting& given = settings.raw("idf_weights");
    const std::vector<Tensor>& stored = settings.layer().weights;
    if (mode_ != "tf_idf") {
      return;
    }
    idf_weights_ =
        (stored.empty() ? to_tensor("idf_weights", given) : stored.front()).leading_numbers(depth_);
    if (stored.empty() && idf_weights_.size() == tokens_.size()) {
      const double mean = std::reduce(idf_weights_.begin(), idf_weights_.end()) /
                          static_cast<double>(tokens_.size());
      idf_weights_.insert(idf_weights_.begin(), first_token(), mean);
    }
    idf_weights_.resize(depth_);
  }

  int64_t first_token() const { return first_unknown_ + unknown_count_; }

  Tensor as_tensor(const std::vector<std::string>& tokens) const {
    Integers numbers(tokens.size());
    for (size_t index = 0; !has_text_ && index < tokens.size(); ++index) {
      if (!absl::SimpleAtoi(tokens[index], &numbers[index])) {
        throw unsupported("its vocabulary has '" + tokens[index] + "', which is no integer");
      }
    }
    return has_text_ ? Tensor::from_strings({std::ssize(tokens)}, tokens)
                     : Tensor::from_integers(numbers);
  }

  Expr weighted(Call& call, const Expr& counts) const {
    if (mode_ == "tf_idf") {
      return to_float(counts) *
             call.parameter("idf_weights",
                            Tensor::from_numbers(DType::Float32, {depth_}, idf_weights_));
    }
    return call.version() == 2 && mode_ != "int" ? to_float(counts) : counts;
  }

  std::string mode_;
  bool has_text_;
  std::optional<std::string> mask_;
  std::string unknown_;
  int64_t unknown_count_;
  int64_t first_unknown_;
  std::vector<std::string> tokens_;
  int64_t depth_ = 0;
  std::vector<double> idf_weights_;
};

LayerBuilder lookup(Settings& settings) {
  const Vocabulary vocabulary(settings, settings.layer().class_name == "StringLookup",
                              settings.raw("mask_token"), settings.raw("oov_token"),
                              settings.integer("num_oov_indices", 1));
  const bool inverts = settings.flag("invert");
  return [=](Call& call) -> Values {
    const Expr x = call.input().data();
    return {inverts ? vocabulary.tokens_at(x) : vocabulary.encoded(call, vocabulary.indices_of(x))};
  };
}

Expr standardized(Expr texts, const std::string& how) {
  if (how.starts_with("lower")) {
    texts = tensorflow("StringLower", {texts});
  }
  return how.ends_with("strip_punctuation")
             ? tensorflow("StaticRegexReplace", {texts}, {{"pattern", R"([!-/:-@\[-`{-~])"}})
             : texts;
}

Ragged words_of(const Expr& texts) {
  const Expr lines = texts.rank() == 2 ? squeeze(texts, {1}) : texts;
  require_rank(lines, 1);
  const Exprs sparse = convert::apply_rule_for(
      "StringSplitV2", {lines, convert::text_constant(texts.builder(), "")});
  return {sparse[1], convert::splits_of(take(sparse[0], 0, 1), size_of(lines, 0))};
}

LayerBuilder text_vectorization(Settings& settings) {
  settings.require_off("ragged");
  const Vocabulary vocabulary(settings, true, {std::string()}, {std::string("[UNK]")}, 1);
  const std::string standard = settings.choice(
      "standardize", {"", "lower", "strip_punctuation", "lower_and_strip_punctuation"});
  const bool splits = !settings.choice("split", {"", "whitespace"}).empty();
  const bool has_one_width = settings.raw("ngrams").get<int64_t>() != nullptr;
  const Shape widths =
      has_one_width ? axes_between(1, std::min<int64_t>(settings.positive("ngrams"), 100) + 1)
                    : settings.integers("ngrams", {});
  const int64_t length = settings.integer("output_sequence_length", 0);
  if (settings.raw("standardize").get<Setting::Map>() != nullptr ||
      settings.raw("split").get<Setting::Map>() != nullptr) {
    throw unsupported("it standardizes or splits with Python code");
  }
  return [=](Call& call) -> Values {
    const Expr texts = standardized(call.input().data(), standard);
    if (!splits) {
      require_rank(texts, 2);
    }
    Ragged rows = splits ? words_of(texts) : rows_of(texts);
    if (!widths.empty()) {
      const Exprs grams = convert::apply_rule_for("StringNGrams", {rows.values, rows.splits},
                                                  {{"ngram_widths", widths}, {"separator", " "}});
      rows = {grams[0], grams[1]};
    }
    rows.values = vocabulary.indices_of(rows.values);
    return {vocabulary.mode() == "int"
                ? to_dense(rows, texts.scalar(0), length > 0 ? std::optional(length) : std::nullopt)
                : vocabulary.encoded(call, rows)};
  };
}

}  // namespace

Rules vocabulary_rules() {
  return {
      {{"CategoryEncoding"}, category_encoding},
      {{"Discretization"}, discretization},
      {{"IntegerLookup", "StringLookup"}, lookup},
      {{"TextVectorization"}, text_vectorization},
  };
}

}  // namespace graftwork::keras
