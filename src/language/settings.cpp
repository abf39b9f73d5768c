#include "language/settings.h"

namespace graftwork::language {

int64_t Settings::size(const std::string& key, std::optional<int64_t> usual) {
  const int64_t value = usual ? get(key, *usual) : require<int64_t>(key);
  if (value < 1 || value > INT32_MAX) {
    throw fault(key, fmt::format("is {}, which is no size", value));
  }
  return value;
}

const PythonJson& Settings::raw(const std::string& key) {
  static const PythonJson none;
  read_.insert(key);
  const auto found = json_.find(key);
  return found != json_.end() ? *found : none;
}

std::vector<std::string> Settings::unread() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : json_.items()) {
    if (!read_.contains(key) && !value.is_null() && value != false && value != 0) {
      keys.push_back(key);
    }
  }
  return keys;
}

}  // namespace graftwork::language
