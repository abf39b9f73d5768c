#include "commands/options/notation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "graftwork/graph/names.h"
#include "internal/base/text.h"

namespace graftwork::commands {
namespace {

/// A word that may be in quotes.
Setting scalar_from(const std::string& word) {
  const bool is_quoted =
      word.size() >= 2 && word.front() == word.back() && (word[0] == '\'' || word[0] == '"');
  return {is_quoted ? word.substr(1, word.size() - 2) : word, !is_quoted};
}

Setting::List split_list(std::string_view inside) {
  Names words = {""};
  char quote = 0;
  int depth = 0;
  for (const char letter : inside) {
    if (letter == ',' && quote == 0 && depth == 0) {
      words.emplace_back();
      continue;
    }
    if (quote == 0 && (letter == '[' || letter == ']')) {
      depth += letter == '[' ? 1 : -1;
    }
    if ((letter == '\'' || letter == '"') && (quote == 0 || quote == letter)) {
      quote = quote == 0 ? letter : '\0';
    }
    words.back() += letter;
  }
  for (std::string& word : words) {
    word.erase(word.find_last_not_of(' ') + 1).erase(0, word.find_first_not_of(' '));
  }
  if (words.back().empty()) {
    words.pop_back();
  }
  Setting::List items;
  std::ranges::transform(words, std::back_inserter(items), scalar_from);
  return items;
}

/// Where text is a value in its own right, as a dimension's name is, only plain text is a number.
bool is_literal_text(const Setting& setting) {
  return setting.get<std::string>() != nullptr && !setting.is_plain;
}

std::optional<int64_t> as_integer(const Setting& setting) {
  if (const auto* const text = setting.get<std::string>()) {
    return to_number<int64_t>(*text);
  }
  const auto* const integer = setting.get<int64_t>();
  return integer != nullptr ? std::optional(*integer) : std::nullopt;
}

std::optional<Dimension> as_dimension(const Setting& setting) {
  const std::string text = as_text(setting).value_or("");
  if (is_literal_text(setting)) {
    return Dimension{.symbol = text};
  }
  const std::optional<int64_t> size = as_integer(setting);
  if (setting.is_null() || size == -1 || text == "?") {
    return Dimension();
  }
  if (size.value_or(-1) >= 0) {
    return Dimension{.size = size};
  }
  return text.empty() || as_real(setting) ? std::nullopt : std::optional(Dimension{.symbol = text});
}

Port parse_port(const std::string& word, const Model& model) {
  const auto is_tensor = [&](const std::string& name) {
    return find_value(model, name) != nullptr || name.find(':') == std::string::npos;
  };
  Port port = {.name = word};
  for (int fields = 0; fields < 2 && !is_tensor(port.name); ++fields) {
    const size_t colon = port.name.rfind(':');
    const std::string field = port.name.substr(colon + 1);
    if (to_number<int64_t>(field)) {
      break;  // TensorFlow's "name:0".
    }
    if (field.starts_with('[')) {
      port.type.shape = as_shape({field});
    } else if (field != "auto" && fields == 0) {
      port.type.dtype = parse_dtype(field);
    }
    if (field != "auto" && !port.type.shape && (fields == 1 || field.starts_with('['))) {
      throw misuse(fmt::format("expected NAME:[SIZE,...]:DTYPE, not '{}'", word));
    }
    port.name.erase(colon);
  }
  return port;
}

}  // namespace

std::optional<bool> as_flag(const Setting& setting) {
  if (const bool* const flag = setting.get<bool>()) {
    return *flag;
  }
  const std::string word = setting.is_plain ? lower_case(as_text(setting).value_or("")) : "";
  if (word == "true" || word == "yes" || word == "on") {
    return true;
  }
  return word == "false" || word == "no" || word == "off" ? std::optional(false) : std::nullopt;
}

std::optional<uint64_t> as_count(const Setting& setting) {
  if (const auto* const text = setting.get<std::string>()) {
    return to_number<uint64_t>(*text);
  }
  if (const auto* const large = setting.get<uint64_t>()) {
    return *large;
  }
  const int64_t integer = as_integer(setting).value_or(-1);
  return integer >= 0 ? std::optional(static_cast<uint64_t>(integer)) : std::nullopt;
}

std::optional<double> as_real(const Setting& setting) {
  if (const auto* const text = setting.get<std::string>()) {
    return to_number<double>(*text);
  }
  if (const auto* const integer = setting.get<int64_t>()) {
    return static_cast<double>(*integer);
  }
  const auto* const real = setting.get<double>();
  return real != nullptr ? std::optional(*real) : std::nullopt;
}

std::optional<std::string> as_text(const Setting& setting) {
  return std::visit(
      []<typename T>(const T& value) -> std::optional<std::string> {
        if constexpr (std::is_same_v<T, std::string> ||
                      (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>)) {
          return fmt::format("{}", value);
        }
        return std::nullopt;
      },
      setting.value);
}

std::optional<Setting::List> as_list(const Setting& setting) {
  if (const auto* const list = setting.get<Setting::List>()) {
    return *list;
  }
  const std::string text = as_text(setting).value_or("");
  if (!text.starts_with('[') || !text.ends_with(']')) {
    return std::nullopt;
  }
  return split_list(std::string_view(text).substr(1, text.size() - 2));
}

std::optional<std::vector<Dimension>> as_shape(const Setting& setting) {
  const std::optional<Setting::List> items = as_list(setting);
  if (!items) {
    return std::nullopt;
  }
  std::vector<Dimension> shape;
  for (const Setting& item : *items) {
    const std::optional<Dimension> dimension = as_dimension(item);
    if (!dimension) {
      return std::nullopt;
    }
    shape.push_back(*dimension);
  }
  return shape;
}

std::optional<ValueRange> as_range(const Setting& setting) {
  const Setting::List ends = as_list(setting).value_or(Setting::List());
  if (ends.size() != 2) {
    return std::nullopt;
  }
  const ValueRange range = {as_real(ends[0]).value_or(NAN), as_real(ends[1]).value_or(NAN)};
  const bool is_valid =
      std::isfinite(range.low) && std::isfinite(range.high) && range.low <= range.high;
  return is_valid ? std::optional(range) : std::nullopt;
}

std::optional<AttributeValue> as_attribute(const Setting& setting) {
  const std::optional<Setting::List> list =
      is_literal_text(setting) ? std::nullopt : as_list(setting);
  std::vector<int64_t> integers;
  std::vector<float> floats;
  Names texts;
  for (Setting item : list.value_or(Setting::List{setting})) {
    if (const bool* const flag = item.get<bool>()) {
      item = {int64_t{*flag}};
    }
    const std::optional<std::string> text = as_text(item);
    if (!text) {
      return std::nullopt;
    }
    texts.push_back(*text);
    if (is_literal_text(item)) {
      continue;
    }
    if (const std::optional<int64_t> integer = as_integer(item)) {
      integers.push_back(*integer);
    }
    if (const std::optional<double> real = as_real(item)) {
      floats.push_back(static_cast<float>(*real));
    }
  }
  const auto one_or_all = [&](const auto& values) {
    return list ? AttributeValue(values) : AttributeValue(values.front());
  };
  if (integers.size() == texts.size()) {
    return one_or_all(integers);
  }
  return floats.size() == texts.size() ? one_or_all(floats) : one_or_all(texts);
}

Setting::List one_or_many(const Setting& setting) {
  const auto* const list = setting.get<Setting::List>();
  return list != nullptr ? *list : Setting::List{setting};
}

Setting::Map named_values(const Setting& setting, char separator) {
  Setting::Map entries;
  for (const Setting& item : one_or_many(setting)) {
    const std::string word = as_text(item).value_or("");
    const size_t at = separator == ':' ? word.rfind(':') : word.find(separator);
    if (const auto* const map = item.get<Setting::Map>()) {
      entries.insert(entries.end(), map->begin(), map->end());
    } else if (at == std::string::npos) {
      entries.emplace_back("", item);
    } else {
      entries.emplace_back(word.substr(0, at), scalar_from(word.substr(at + 1)));
    }
  }
  return entries;
}

std::string describe_setting(const Setting& setting) {
  if (const auto* const list = setting.get<Setting::List>()) {
    Names items;
    std::ranges::transform(*list, std::back_inserter(items), describe_setting);
    return fmt::format("[{}]", fmt::join(items, ","));
  }
  if (const bool* const flag = setting.get<bool>()) {
    return *flag ? "True" : "False";
  }
  if (setting.get<Setting::Map>() != nullptr) {
    return "{...}";
  }
  return as_text(setting).value_or(setting.is_null() ? "" : "<a model or an array>");
}

std::vector<Port> Ports::resolve(const Model& model) const {
  std::vector<Port> ports;
  for (const auto& entry : entries) {
    const auto* const word = std::get_if<std::string>(&entry);
    ports.push_back(word != nullptr ? parse_port(*word, model) : std::get<Port>(entry));
  }
  return ports;
}

}  // namespace graftwork::commands
