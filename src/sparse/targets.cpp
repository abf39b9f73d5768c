#include "internal/sparse/targets.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>

#include "internal/formats/safetensors/names.h"

namespace graftwork::sparse {
namespace {

using Components = std::span<const std::string_view>;

/// A Python regular expression for the components, with or without their numbers left open.
std::string expression_for(Components components, bool any_number) {
  std::vector<std::string> parts;
  for (const std::string_view component : components) {
    std::string& part = parts.emplace_back();
    for (const char character : component) {
      part += std::string_view(R"(\^$|?*+()[]{})").find(character) != std::string_view::npos ? "\\"
                                                                                             : "";
      part += character;
    }
    if (any_number && is_number(component)) {
      part = "\\d+";
    }
  }
  return fmt::format("{}", fmt::join(parts, "\\."));
}

/// Where the part of a name starts that loaders leave alone: at the list of layers if there is one.
size_t stable_start(Components components) {
  const auto number = std::ranges::find_if(components, is_number);
  const auto first_number = static_cast<size_t>(number - components.begin());
  if (number != components.end()) {
    return first_number == 0 ? 0 : first_number - 1;
  }
  if (components.size() == 2 && (components[0] == "model" || components[0] == "transformer")) {
    return 1;
  }
  return components.size() - std::min<size_t>(components.size(), 2);
}

/// The shortest ending that no dense module has; empty if there is none.
std::string ending_for(Components components, const std::set<std::string>& dense_endings) {
  for (size_t start = stable_start(components) + 1; start-- > 0;) {
    for (const bool any_number : {true, false}) {
      std::string ending = expression_for(components.subspan(start), any_number);
      if (!dense_endings.contains(ending)) {
        return ending;
      }
    }
  }
  return "";
}

}  // namespace

std::vector<std::string> config_targets(const std::vector<std::string>& modules,
                                        const TensorMap& tensors) {
  const std::set<std::string> compressed(modules.begin(), modules.end());
  std::set<std::string> dense_endings;
  for (const auto& [name, tensor] : tensors) {
    const std::string module = name.substr(0, name.rfind('.'));
    const std::vector<std::string_view> components = components_of(module);
    for (size_t start = 0; start < components.size() && !compressed.contains(module); ++start) {
      dense_endings.insert(expression_for(std::span(components).subspan(start), true));
      dense_endings.insert(expression_for(std::span(components).subspan(start), false));
    }
  }
  std::set<std::string> patterns;
  for (const std::string& module : modules) {
    if (const std::string ending = ending_for(components_of(module), dense_endings);
        !ending.empty()) {
      patterns.insert(fmt::format("re:(.*\\.)?{}$", ending));
    }
  }
  std::vector<std::string> targets = modules;
  targets.insert(targets.end(), patterns.begin(), patterns.end());
  return targets;
}

}  // namespace graftwork::sparse
