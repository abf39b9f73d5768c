#pragma once

#include <fmt/format.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graftwork/base/error.h"
#include "internal/formats/python_json.h"

namespace graftwork::language {

/// An object of a config.json. It notes which keys have been read, so that the rest can be named.
class Settings {
 public:
  /// `prefix` comes before each key in a message.
  explicit Settings(PythonJson json, std::string prefix = {})
      : json_(json.is_object() ? std::move(json) : PythonJson::object()),
        prefix_(std::move(prefix)) {}

  /// Nothing if it is absent or null.
  template <typename T>
  std::optional<T> find(const std::string& key) {
    const PythonJson& value = raw(key);
    if (value.is_null()) {
      return std::nullopt;
    }
    try {
      if constexpr (std::is_same_v<T, bool>) {
        return value.is_number() ? value != 0 : value.get<bool>();
      } else {
        return value.get<T>();
      }
    } catch (const PythonJson::exception&) {
      throw fault(key, "is of the wrong type");
    }
  }

  template <typename T>
  T get(const std::string& key, T usual) {
    return find<T>(key).value_or(std::move(usual));
  }

  template <typename T>
  T require(const std::string& key) {
    if (std::optional<T> value = find<T>(key)) {
      return std::move(*value);
    }
    throw fault(key, "is missing");
  }

  /// Where null means none, and no key means the usual.
  template <typename T>
  T get_or_none(const std::string& key, T usual) {
    return find<T>(key).value_or(json_.contains(key) ? T() : usual);
  }

  /// A positive whole number.
  int64_t size(const std::string& key, std::optional<int64_t> usual = {});

  const PythonJson& raw(const std::string& key);
  Settings object(const std::string& key) { return Settings(raw(key), prefix_ + key + "."); }

  /// The keys that were not read, and are neither null, false nor 0.
  std::vector<std::string> unread() const;

  Error fault(const std::string& key, const std::string& cause) const {
    return {ErrorCode::Unsupported, fmt::format("the config's '{}{}' {}", prefix_, key, cause)};
  }

 private:
  PythonJson json_;
  std::string prefix_;
  std::set<std::string> read_;
};

}  // namespace graftwork::language
