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

/// Text that YAML might take for a number, a date, a boolean or null is quoted.
void emit_text(YAML::Emitter& out, const std::string& text) {
  static const RE2 plain(R"([A-Za-z_/][\w/.\-]*(::?[\w/.\-]+)*)");
  static const RE2 keyword("(?i)yes|no|true|false|on|off|null|nan|inf|infinity");
  if (!RE2::FullMatch(text, plain) || RE2::FullMatch(text, keyword)) {
    out << YAML::DoubleQuoted;
  }
  out << text;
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

void emit_scalar(YAML::Emitter& out, const Scalar& value) {
  if (const auto* const text = std::get_if<std::string>(&value)) {
    emit_text(out, *text);
  } else if (const auto* const number = std::get_if<double>(&value)) {
    out << format_float(*number);
  } else if (const auto* const integer = std::get_if<int64_t>(&value)) {
    out << *integer;
  } else {
    out << std::get<bool>(value);
  }
}

template <typename Items, typename Emit>
void emit_list(YAML::Emitter& out, const Items& items, const Emit& emit) {
  out << (items.empty() ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
  for (const auto& item : items) {
    emit(out, item);
  }
  out << YAML::EndSeq;
}

void emit_instance(YAML::Emitter& out, const PluginInstance& instance) {
  emit_list(out << YAML::BeginMap << "inputs", instance.inputs, emit_text);
  emit_list(out << "outputs", instance.outputs, emit_text);
  if (instance.attributes) {
    out << "attributes" << (instance.attributes->empty() ? YAML::Flow : YAML::Block)
        << YAML::BeginMap;
    for (const auto& [name, values, is_list] : *instance.attributes) {
      emit_text(out, name);
      is_list ? emit_list(out, values, emit_scalar) : emit_scalar(out, values.at(0));
    }
    out << YAML::EndMap;
  }
  if (!instance.graph.empty()) {
    emit_text(out << "graph", instance.graph);
  }
  out << YAML::EndMap;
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
    YAML::Emitter out;
    emit_text(out << YAML::BeginMap << "name", entry.name);
    emit_text(out << "op", entry.op);
    emit_list(out << "instances", entry.instances, emit_instance);
    out << YAML::EndMap;
    text += fmt::format("{}{}\n", text.empty() ? "" : "---\n", out.c_str());
  }
  return text;
}

void save_plugin_config(const PluginConfig& config, const std::filesystem::path& path) {
  write_file(path, to_yaml(config));
}

}  // namespace graftwork
