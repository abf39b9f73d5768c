#pragma once

#include <optional>
#include <string>
#include <string_view>

// PyTorch names a tensor by its module's path and its parameter, joined with dots.
namespace graftwork {

inline constexpr std::string_view kWeightSuffix = ".weight";

inline std::string_view last_component(std::string_view name) {
  return name.substr(name.rfind('.') + 1);  // npos + 1 is 0.
}

inline std::string weight_of(const std::string& module) {
  return module + std::string(kWeightSuffix);
}

/// "P" for "P.weight"; nothing for any other name.
inline std::optional<std::string> module_of_weight(const std::string& name) {
  if (!name.ends_with(kWeightSuffix)) {
    return std::nullopt;
  }
  return name.substr(0, name.size() - kWeightSuffix.size());
}

}  // namespace graftwork
