#include "graftwork/formats/safetensors/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "formats/json.h"

namespace graftwork {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

/// The offset of the quote that closes the string that opens at `open`.
size_t end_of_string(std::string_view text, size_t open) {
  size_t at = open + 1;
  while (at < text.size() && text[at] != '"') {
    at += text[at] == '\\' ? 2 : 1;
  }
  return at;
}

std::string with_python_numbers_zeroed(std::string text) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      at = end_of_string(text, at);
      continue;
    }
    for (const std::string_view word : {"NaN", "Infinity"}) {
      if (text.compare(at, word.size(), word) == 0) {
        text.replace(at, word.size(), "0." + std::string(word.size() - 2, '0'));
      }
    }
  }
  return text;
}

/// The offset of the comma or brace that ends the value that starts at `at`, in valid JSON.
size_t end_of_value(std::string_view text, size_t at) {
  for (int depth = 0; depth != 0 || (text[at] != ',' && text[at] != '}'); ++at) {
    if (text[at] == '"') {
      at = end_of_string(text, at);
    } else if (text[at] == '{' || text[at] == '[') {
      ++depth;
    } else if (text[at] == '}' || text[at] == ']') {
      --depth;
    }
  }
  return at;
}

}  // namespace

ModelConfig::ModelConfig(std::string text) : text_(std::move(text)) { scan(); }

void ModelConfig::scan() {
  strict_ = with_python_numbers_zeroed(text_);
  validate_json_object(strict_);
  members_.clear();
  for (size_t begin = strict_.find('"'); begin != std::string::npos;) {
    const size_t key_end = end_of_string(strict_, begin) + 1;
    const size_t value_begin = strict_.find_first_not_of(kSpace, strict_.find(':', key_end) + 1);
    const size_t after = end_of_value(strict_, value_begin);
    members_.push_back({nlohmann::json::parse(strict_.substr(begin, key_end - begin)), begin,
                        value_begin, strict_.find_last_not_of(kSpace, after - 1) + 1});
    begin = strict_.find('"', after);
  }
}

void ModelConfig::replace(size_t begin, size_t end, std::string_view with) {
  text_.replace(begin, end - begin, with);
  scan();
}

std::optional<std::string> ModelConfig::find(std::string_view key) const {
  const auto member = std::ranges::find(members_, key, &Member::key);
  if (member == members_.end()) {
    return std::nullopt;
  }
  return strict_.substr(member->value_begin, member->end - member->value_begin);
}

void ModelConfig::set(std::string_view key, std::string_view value) {
  const std::string line_break = text_.find("\r\n") == std::string::npos ? "\n  " : "\r\n  ";
  std::string indented;
  for (const char character : value) {
    indented += character == '\n' ? line_break : std::string(1, character);
  }
  const auto member = std::ranges::find(members_, key, &Member::key);
  if (member != members_.end()) {
    replace(member->value_begin, member->end, indented);
    return;
  }
  const size_t end = members_.empty() ? text_.find('{') + 1 : members_.back().end;
  replace(end, end,
          fmt::format("{}{}{}: {}", members_.empty() ? "" : ",", line_break,
                      nlohmann::json(key).dump(), indented));
}

void ModelConfig::edit_object(std::string_view key, const std::function<void(ModelConfig&)>& edit) {
  const auto member = std::ranges::find(members_, key, &Member::key);
  if (member != members_.end() && text_[member->value_begin] == '{') {
    ModelConfig inner(text_.substr(member->value_begin, member->end - member->value_begin));
    edit(inner);
    if (text_.compare(member->value_begin, member->end - member->value_begin, inner.text()) != 0) {
      replace(member->value_begin, member->end, inner.text());
    }
  }
}

void ModelConfig::erase(std::string_view key) {
  const auto member = std::ranges::find(members_, key, &Member::key);
  if (member == members_.end()) {
    return;
  }
  if (member != members_.begin()) {
    replace(std::prev(member)->end, member->end, "");
  } else if (members_.size() > 1) {
    replace(member->begin, std::next(member)->begin, "");
  } else {
    replace(text_.find('{') + 1, member->end, "");
  }
}

}  // namespace graftwork
