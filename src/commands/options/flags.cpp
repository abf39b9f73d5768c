#include "internal/commands/flags.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>

#include "commands/options/types.h"
#include "internal/base/text.h"

namespace graftwork::commands {
namespace {

// CLI11 would take a word such as "[0,1]" for a list of values. It sees them behind this mark.
constexpr char kLiteralMark = '\x01';

std::string unmarked(const std::string& word) {
  return word.starts_with(kLiteralMark) ? word.substr(1) : word;
}

Setting to_setting(const CLI::results_t& words, Arity arity) {
  if (arity == Arity::One || arity == Arity::AtMostOne) {
    return {words.empty() ? "" : unmarked(words.front())};
  }
  Setting::List items;
  for (const std::string& word : words) {
    items.push_back({unmarked(word)});
  }
  return {items};
}

CLI::Option* add_flag(CLI::App& app, const OptionSpec& option, Settings& settings) {
  const std::string keyword = option.keyword();
  if (option.arity == Arity::None) {
    const auto store = [=, &settings] { settings.emplace_back(keyword, Setting{true}); };
    return app.add_flag_callback(option.names, store, option.help);
  }
  const auto store = [keyword, arity = option.arity, &settings](const CLI::results_t& words) {
    settings.emplace_back(keyword, to_setting(words, arity));
    return true;
  };
  CLI::Option* const added = app.add_option(option.names, store, option.help);
  if (option.arity == Arity::One || option.arity == Arity::AtMostOne) {
    return added->expected(option.arity == Arity::One ? 1 : 0, 1);
  }
  return added->expected(1, -1)->allow_extra_args(option.arity == Arity::Many);
}

}  // namespace

void add_flags(CLI::App& app, const std::vector<OptionSpec>& options, Settings& settings) {
  for (const OptionSpec& option : options) {
    add_flag(app, option, settings)->required(option.is_required)->type_name(option.value_name);
  }
}

void parse_words(CLI::App& app, std::vector<std::string> words) {
  for (std::string& word : words) {
    const size_t value = word.starts_with("--") ? word.find('=') + 1 : 0;
    if (word[value] == '[') {
      word.insert(value, 1, kLiteralMark);
    }
  }
  std::ranges::reverse(words);  // CLI11 takes them from the back.
  app.parse(words);
}

std::vector<std::string> split_words(const std::string& line) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (const char letter : line) {
    if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) {
      words.emplace_back();
    }
    if (quote == 0 ? letter == '\'' || letter == '"' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) {
    throw misuse(fmt::format("a quote is not closed in: {}", line));
  }
  return words;
}

Settings parse_flags(const std::vector<std::string>& words, std::vector<OptionSpec> options) {
  for (OptionSpec& option : options) {
    option.is_required = false;  // `apply_settings` says so in the caller's own words.
  }
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  Settings settings;
  add_flags(app, options, settings);
  try {
    parse_words(app, words);
  } catch (const CLI::Error& error) {
    throw misuse(single_line(error.what()));
  }
  if (const std::vector<std::string> rest = app.remaining(); !rest.empty()) {
    const std::string& word = rest.front();
    if (!word.starts_with('-')) {
      throw misuse(fmt::format(
          "'{}' follows no flag that takes it; a step names no input or output", unmarked(word)));
    }
    settings.emplace_back(word == "-o" ? "output" : word.substr(0, word.find('=')), Setting{true});
  }
  return settings;
}

}  // namespace graftwork::commands
