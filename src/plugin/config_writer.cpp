#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <re2/re2.h>
#include <yaml-cpp/emitter.h>

#include <cmath>

#include "graftwork/plugin/config.h"
#include "internal/base/output_file.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

using Scalar = ConfigAttribute::Scalar;

// YAML takes a longer key only after a question mark.
constexpr size_t kLongestSimpleKey = 1000;

/// Text that YAML might take for a number, a date, a boolean or null is quoted.
std::string format_text(const std::string& text) {
  static const RE2 plain(R"([A-Za-z_/][\w/.\-]*(::?[\w/.\-]+)*)");
  static const RE2 keyword("(?i)yes|no|true|false|on|off|null|nan|inf|infinity");
  if (RE2::FullMatch(text, plain) && !RE2::FullMatch(text, keyword)) {
    return text;
  }
  YAML::Emitter out;
  out << YAML::DoubleQuoted << text;
  // PyYAML refuses the first as it is, and takes the others for line breaks.
  return absl::StrReplaceAll(out.c_str(),
                             {{"\x7f", "\\x7f"}, {"\u2028", "\\L"}, {"\u2029", "\\P"}});
}

/// PyYAML reads "1e-05" as text: it wants a point before the exponent.
std::string format_float(double value) {
  if (!std::isfinite(value)) {
    const char* const infinity = value < 0 ? "-.inf" : ".inf";
    return std::isnan(value) ? ".nan" : infinity;
  }
  std::string text = fmt::format("{}", value);
  if (text.find('.') == std::string::npos) {
    text.insert(std::min(text.find('e'), text.size()), ".0");
  }
  return text;
}

std::string format_scalar(const Scalar& value) {
  if (const auto* const text = std::get_if<std::string>(&value)) {
    return format_text(*text);
  }
  if (const auto* const number = std::get_if<double>(&value)) {
    return format_float(*number);
  }
  const auto* const integer = std::get_if<int64_t>(&value);
  return integer != nullptr ? std::to_string(*integer) : fmt::to_string(std::get<bool>(value));
}

/// What follows a key's colon.
template <typename Items, typename Format>
std::string format_list(const Items& items, size_t indent, const Format& format) {
  std::string text = items.empty() ? " []" : "";
  for (const auto& item : items) {
    text += fmt::format("\n{:{}}- {}", "", indent, format(item));
  }
  return text;
}

std::string format_attribute(const ConfigAttribute& attribute) {
  const std::string key = format_text(attribute.name);
  return fmt::format("\n      {}:{}",
                     key.size() > kLongestSimpleKey ? "? " + key + "\n      " : key,
                     attribute.is_list ? format_list(attribute.values, 8, format_scalar)
                                       : " " + format_scalar(attribute.values.at(0)));
}

/// yaml-cpp's emitter would take as long for these lines as the search for the instance does.
std::string format_instance(const PluginInstance& instance) {
  std::string text =
      fmt::format("inputs:{}\n    outputs:{}", format_list(instance.inputs, 6, format_text),
                  format_list(instance.outputs, 6, format_text));
  if (instance.attributes) {
    text += instance.attributes->empty() ? "\n    attributes: {}" : "\n    attributes:";
    for (const ConfigAttribute& attribute : *instance.attributes) {
      text += format_attribute(attribute);
    }
  }
  return instance.graph.empty() ? text : text + "\n    graph: " + format_text(instance.graph);
}

}  // namespace

std::optional<ConfigAttribute> ConfigAttribute::from(const Attribute& attribute) {
  ConfigAttribute result = {.name = attribute.name,
                            .is_list = attribute.get<std::vector<float>>() != nullptr ||
                                       attribute.get<std::vector<int64_t>>() != nullptr ||
                                       attribute.get<std::vector<std::string>>() != nullptr};
  for (const float number : attribute.all<float>()) {
    // The fewest digits that give the same float back: 0.1, not 0.10000000149.
    const double shortest = to_number<double>(fmt::format("{}", number)).value_or(number);
    result.values.emplace_back(static_cast<float>(shortest) == number ? shortest : number);
  }
  for (const int64_t integer : attribute.all<int64_t>()) {
    result.values.emplace_back(integer);
  }
  for (const std::string& text : attribute.all<std::string>()) {
    result.values.emplace_back(text);
  }
  return result.is_list || !result.values.empty() ? std::optional(result) : std::nullopt;
}

std::string to_yaml(const PluginConfig& config) {
  std::string text;
  for (const PluginEntry& entry : config) {
    text += fmt::format("{}name: {}\nop: {}\ninstances:{}\n", text.empty() ? "" : "---\n",
                        format_text(entry.name), format_text(entry.op),
                        format_list(entry.instances, 2, format_instance));
  }
  return text;
}

void save_plugin_config(const PluginConfig& config, const std::filesystem::path& path) {
  write_file(path, to_yaml(config));
}

}  // namespace graftwork
