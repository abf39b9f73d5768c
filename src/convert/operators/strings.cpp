#include <absl/strings/ascii.h>

#include <algorithm>

#include "convert/control_flow.h"
#include "convert/indexing.h"
#include "convert/rules.h"
#include "convert/tables.h"

// ONNX can only split, join and change case. A replacement is a split and then a join.
namespace graftwork::convert {
namespace {

Expr joined(const Expr& left, const Expr& right) { return op("StringConcat", {left, right}); }

Expr as_shaped(const Expr& flat, const Expr& like) {
  const Expr result = reshape(flat, shape_of(like));
  return like.has_rank() ? with_shape(result, partial_shape(like)) : result;
}

struct Pieces {
  Expr texts;  ///< [strings, pieces], padded with empty ones.
  Expr counts;
};

Pieces split_at(const Expr& strings, const std::string& delimiter) {
  const Exprs results = ops("StringSplit", 2, {strings}, {{"delimiter", delimiter}});
  return {with_shape(results[0], {-1, -1}), with_shape(results[1], {-1})};
}

/// Of a vector of strings.
Expr replaced(const Expr& strings, const std::string& old, const std::string& fresh) {
  const Pieces pieces = split_at(strings, old);
  const Expr nothing = text_constant(strings.builder(), "");
  const auto append = [&](const Expr& index, const Exprs& state) {
    const Expr piece = gather(pieces.texts, index, 1);
    if (fresh.empty()) {
      return Exprs{with_shape(joined(state[0], piece), {-1})};
    }
    const Expr between = where((index > 0) & (index < pieces.counts),
                               text_constant(strings.builder(), fresh), nothing);
    return Exprs{with_shape(joined(joined(state[0], between), piece), {-1})};
  };
  return make_for(size_of(pieces.texts, 1), {expand(nothing, shape_of(strings))}, append).front();
}

Error not_literal(const std::string& pattern) {
  return unsupported("has the pattern '" + pattern +
                     "', which is neither plain text nor a set of characters");
}

/// Takes one character off the front, which may be escaped.
std::string take_literal(std::string_view& rest, std::string_view special,
                         const std::string& pattern) {
  const bool is_escaped = rest.starts_with('\\');
  rest.remove_prefix(is_escaped ? 1 : 0);
  if (rest.empty() || (is_escaped ? absl::ascii_isalnum(rest.front())
                                  : special.find(rest.front()) != std::string_view::npos)) {
    throw not_literal(pattern);
  }
  size_t length = 1;
  while (length < rest.size() && (static_cast<unsigned char>(rest[length]) & 0xC0) == 0x80) {
    ++length;
  }
  std::string character(rest.substr(0, length));
  rest.remove_prefix(length);
  return character;
}

/// The texts that the regular expression matches.
std::vector<std::string> alternatives_in(const std::string& pattern) {
  std::string_view rest = pattern;
  if (!rest.starts_with('[') || !rest.ends_with(']') || rest.starts_with("[^")) {
    std::string text = take_literal(rest, "[](){}.*+?|^$", pattern);
    while (!rest.empty()) {
      text += take_literal(rest, "[](){}.*+?|^$", pattern);
    }
    return {text};
  }
  std::vector<std::string> characters;
  for (rest = rest.substr(1, rest.size() - 2); !rest.empty();) {
    const std::string first = characters.emplace_back(take_literal(rest, "[]", pattern));
    if (rest.size() > 1 && rest.starts_with('-')) {
      rest.remove_prefix(1);
      const std::string last = take_literal(rest, "[]", pattern);
      if (first.size() + last.size() != 2) {
        throw not_literal(pattern);
      }
      for (int code = first[0] + 1; code <= last[0];
           ++code) {  // NOLINT(*-signed-char-misuse): they are ASCII.
        characters.emplace_back(1, static_cast<char>(code));
      }
    }
  }
  return characters;
}

Results replace_matches(const Call& call) {
  const std::vector<std::string> olds = alternatives_in(call.text("pattern"));
  const std::string fresh = call.text("rewrite");
  const auto comes_back = [&](const std::string& old) {
    return olds.size() > 1 && fresh != old && fresh.find(old) != std::string::npos;
  };
  if (!call.flag("replace_global", true) || fresh.find('\\') != std::string::npos ||
      std::ranges::any_of(olds, comes_back)) {
    throw unsupported("replaces only the first match, or with a part of it");
  }
  Expr strings = as_vector(call[0]);
  for (const std::string& old : olds) {
    strings = replaced(strings, old, fresh);
  }
  return as_shaped(strings, call[0]);
}

Rule changing_case(const std::string& action) {
  return [action](const Call& call) {
    if (!call.text("encoding").empty()) {
      throw unsupported("changes the case of letters beyond ASCII");
    }
    // One more, since ONNX Runtime fails on none.
    const Expr texts = concat({as_vector(call[0]), as_vector(text_constant(call.builder, "x"))});
    const Expr changed =
        op("StringNormalizer", {texts},
           {{"case_change_action", action}, {"is_case_sensitive", 1}, {"locale", "C"}});
    return as_shaped(slice(changed, 0, 0, -1), call[0]);
  };
}

/// A sparse tensor: its indices, its values and its shape.
Results split_strings(const Call& call) {
  const std::optional<Tensor> given = call[1].constant();
  if (!given || call.integer("maxsplit", -1) > 0) {
    throw unsupported("has a limit, or a separator that is computed");
  }
  const std::string separator = given->leading_strings(1).at(0);
  Expr strings = with_shape(call[0], {-1});
  for (const char blank : std::string_view(separator.empty() ? "\t\n\v\f\r" : "")) {
    strings = replaced(strings, {blank}, " ");
  }
  const Pieces pieces = split_at(strings, separator.empty() ? " " : separator);
  const Expr nothing = text_constant(call.builder, "");
  // An empty string is one piece to TensorFlow, and none to ONNX.
  const Expr texts =
      concat({pieces.texts, expand(nothing, concat({size_of(strings, 0), strings.ints({1})}))}, 1);
  const Expr is_kept = separator.empty()
                           ? !equal(texts, nothing)
                           : iota(size_of(texts, 1)) < unsqueeze(maximum(pieces.counts, 1), {1});
  const Expr places = transpose(with_shape(op("NonZero", {is_kept}), {2, -1}), {1, 0});
  const Expr columns =
      op("GatherND", {op("CumSum", {as_int64(is_kept), strings.scalar(1)}), places}) - 1;
  return Exprs{concat({slice(places, 1, 0, 1), unsqueeze(with_shape(columns, {-1}), {1})}, 1),
               with_shape(op("GatherND", {texts, places}), {-1}),
               concat({size_of(strings, 0), length_to_hold(columns)})};
}

/// Those of each row, by their width and then their place, and the rows' new splits.
Results make_ngrams(const Call& call) {
  const Integers widths = call.integers("ngram_widths");
  if (call.integer("pad_width") != 0 || call.flag("preserve_short_sequences") || widths.empty() ||
      std::ranges::max(widths) > 64) {
    throw unsupported("pads its sequences, or has a width over 64");
  }
  const Expr splits = as_int64(with_shape(call[1], {-1}));
  const Expr starts = slice(splits, 0, 0, -1);
  const Expr counts =
      maximum(unsqueeze(slice(splits, 0, 1) - starts, {1}) - splits.ints(widths) + 1, 0);
  const Expr fits = iota(length_to_hold(as_vector(counts) - 1)) < unsqueeze(counts, {2});
  const Expr places = with_shape(op("NonZero", {fits}), {3, -1});
  const Expr first = gather(starts, take(places, 0)) + take(places, 2);
  const Expr width = gather(splits.ints(widths), take(places, 1));
  Expr grams = gather(call[0], first);
  for (int64_t word = 1; word < std::ranges::max(widths); ++word) {
    const Expr goes_on = width > static_cast<double>(word);
    const Expr more = joined(text_constant(call.builder, call.text("separator")),
                             gather(call[0], where(goes_on, first + splits.scalar(word), first)));
    grams = where(goes_on, joined(grams, more), grams);
  }
  const Expr ends = op("CumSum", {reduce("ReduceSum", counts, {1}), splits.scalar(0)});
  return Exprs{with_shape(grams, {-1}), concat({splits.ints({0}), ends})};
}

}  // namespace

Family strings() {
  return {"Strings",
          {
              {"StaticRegexReplace", replace_matches},
              {"StringLower", changing_case("LOWER")},
              {"StringNGrams", make_ngrams},
              {"StringSplitV2", split_strings},
              {"StringUpper", changing_case("UPPER")},
          }};
}

}  // namespace graftwork::convert
