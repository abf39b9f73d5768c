#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// PyTorch names a tensor by its module's path and its parameter, joined with dots.
namespace graftwork {

inline constexpr std::string_view kWeightSuffix = ".weight";

inline std::string_view last_component(std::string_view name) {
  return name.substr(name.rfind('.') + 1);  // npos + 1 is 0.
}

inline std::vector<std::string_view> components_of(std::string_view name) {
  std::vector<std::string_view> components;
  for (size_t start = 0; start <= name.size(); start += components.back().size() + 1) {
    components.push_back(name.substr(start, name.find('.', start) - start));
  }
  return components;
}

/// Whether a component is a place in a list of layers.
inline bool is_number(std::string_view component) {
  return !component.empty() && component.find_first_not_of("0123456789") == std::string_view::npos;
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
