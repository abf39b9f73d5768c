#include "formats/keras/parse_config.h"

#include <algorithm>
#include <limits>

#include "internal/base/text.h"
#include "internal/formats/python_json.h"

namespace graftwork::keras {
namespace {

Setting unwrap(Setting object) {
  const std::string kind = object["class_name"].text();
  const Setting& config = object["config"];
  if (kind == "__ellipsis__") {
    return {std::string("...")};
  }
  if (kind == "__slice__") {
    return config;
  }
  if (kind == "__bytes__" || kind == "__numpy__" || kind == "__tensor__") {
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

Setting from_json(const PythonJson& json) {
  if (json.is_object()) {
    Setting::Map map;
    for (const auto& [key, item] : json.items()) {
      map.push_back({key, from_json(item)});
    }
    std::ranges::sort(map, {}, &Setting::Entry::key);
    return unwrap({std::move(map)});
  }
  if (json.is_array()) {
    Setting::List list;
    for (const PythonJson& item : json) {
      list.push_back(from_json(item));
    }
    return {std::move(list)};
  }
  if (const std::optional<std::string> text = wide_number_in(json)) {
    return {to_number<double>(*text).value_or(0)};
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

Setting parse_config(std::string_view text) { return from_json(parse_python_json(text)); }

}  // namespace graftwork::keras
