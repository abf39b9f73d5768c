#include "internal/formats/keras/setting.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace graftwork::keras {
namespace {

constexpr size_t kLongestPrinted = 80;

struct Printer {
  std::string operator()(std::monostate /*none*/) const { return "None"; }
  std::string operator()(bool flag) const { return flag ? "True" : "False"; }
  std::string operator()(int64_t number) const { return fmt::to_string(number); }
  std::string operator()(double number) const { return fmt::to_string(number); }
  std::string operator()(const std::string& text) const { return "'" + text + "'"; }
  std::string operator()(const TensorName& /*tensor*/) const { return "a tensor"; }

  std::string operator()(const Setting::List& list) const {
    std::vector<std::string> items;
    for (const Setting& item : list) {
      items.push_back(format_setting(item));
    }
    return fmt::format("[{}]", fmt::join(items, ", "));
  }

  std::string operator()(const Setting::Map& map) const {
    std::vector<std::string> items;
    for (const auto& [key, setting] : map) {
      items.push_back(key + ": " + format_setting(setting));
    }
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  }
};

void collect_tensors(const Setting& setting, std::vector<TensorName>& tensors) {
  if (const auto* const tensor = setting.get<TensorName>()) {
    tensors.push_back(*tensor);
  } else if (const auto* const list = setting.get<Setting::List>()) {
    for (const Setting& item : *list) {
      collect_tensors(item, tensors);
    }
  } else if (const auto* const map = setting.get<Setting::Map>()) {
    for (const Setting::Entry& entry : *map) {
      collect_tensors(entry.setting, tensors);
    }
  }
}

}  // namespace

bool Setting::is_true() const {
  return get<bool>() != nullptr ? *get<bool>() : get<int64_t>() != nullptr && *get<int64_t>() != 0;
}

std::string Setting::text() const {
  return get<std::string>() != nullptr ? *get<std::string>() : std::string();
}

const Setting& Setting::operator[](std::string_view key) const {
  static const Setting kNull;
  const Map* const map = get<Map>();
  if (map == nullptr) {
    return kNull;
  }
  const auto found = std::ranges::find(*map, key, &Entry::key);
  return found != map->end() ? found->setting : kNull;
}

void Setting::set(const std::string& key, Setting setting) {
  Map& map = get<Map>() != nullptr ? std::get<Map>(value) : value.emplace<Map>();
  const auto place = std::ranges::lower_bound(map, key, {}, &Entry::key);
  if (place != map.end() && place->key == key) {
    place->setting = std::move(setting);
  } else {
    map.insert(place, {key, std::move(setting)});
  }
}

std::string format_setting(const Setting& setting) {
  const std::string text = std::visit(Printer(), setting.value);
  return text.size() <= kLongestPrinted ? text : text.substr(0, kLongestPrinted) + "...";
}

std::vector<TensorName> tensors_in(const Setting& setting) {
  std::vector<TensorName> tensors;
  collect_tensors(setting, tensors);
  return tensors;
}

}  // namespace graftwork::keras
