#include "formats/keras/python_json.h"

#include <algorithm>
#include <array>
#include <limits>

#include "formats/json.h"
#include "internal/base/text.h"

namespace graftwork::keras {
namespace {

constexpr std::array<std::string_view, 3> kNonFiniteWords = {"NaN", "Infinity", "-Infinity"};

/// Puts each of those words, which JSON lacks, in a wrapper like Keras's own.
std::string wrap_non_finite(std::string_view text) {
  std::string result;
  bool is_in_string = false;
  while (!text.empty()) {
    const auto* const word = std::ranges::find_if(
        kNonFiniteWords, [&](std::string_view each) { return text.starts_with(each); });
    if (!is_in_string && word != kNonFiniteWords.end()) {
      result.append(R"({"class_name": "__float__", "config": ")").append(*word).append("\"}");
      text.remove_prefix(word->size());
      continue;
    }
    const std::string_view piece = text.substr(0, text.front() == '\\' ? 2 : 1);
    is_in_string = is_in_string != (piece == "\"");
    result += piece;
    text.remove_prefix(piece.size());
  }
  return result;
}

Setting unwrap(Setting object) {
  const std::string kind = object["class_name"].text();
  const Setting& config = object["config"];
  if (kind == "__float__") {
    return {to_number<double>(config.text()).value_or(0)};
  }
  if (kind == "__ellipsis__") {
    return {std::string("...")};
  }
  if (kind == "__slice__") {
    return config;
  }
  if (kind == "__numpy__" || kind == "__tensor__") {
    return config["value"];
  }
  if (kind != "__tuple__" && kind != "TensorShape") {
    return object;
  }
  if (config.is_null()) {
    return object["items"];
  }
  return config.get<Setting::List>() != nullptr ? config : config["value"];
}

Setting from_json(const nlohmann::json& json) {
  if (json.is_object()) {
    Setting::Map map;
    for (const auto& [key, item] : json.items()) {
      map.push_back({key, from_json(item)});
    }
    return unwrap({std::move(map)});
  }
  if (json.is_array()) {
    Setting::List list;
    for (const nlohmann::json& item : json) {
      list.push_back(from_json(item));
    }
    return {std::move(list)};
  }
  const bool is_huge =
      json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max();
  if (json.is_number_float() || is_huge) {
    return {json.get<double>()};
  }
  if (json.is_number()) {
    return {json.get<int64_t>()};
  }
  if (json.is_boolean()) {
    return {json.get<bool>()};
  }
  return json.is_string() ? Setting{json.get<std::string>()} : Setting();
}

}  // namespace

Setting parse_python_json(std::string_view text) {
  return from_json(parse_json_object(wrap_non_finite(text)));
}

}  // namespace graftwork::keras
