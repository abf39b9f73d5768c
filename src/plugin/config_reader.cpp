#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "graftwork/graph/names.h"
#include "graftwork/plugin/config.h"
#include "internal/base/text.h"
#include "internal/formats/yaml.h"
#include "internal/graph/lookup.h"

namespace graftwork {
namespace {

using Scalar = ConfigAttribute::Scalar;

/// A pattern may return keys of its own, which both tools pass over. One like ours is a slip.
void check_keys(const YAML::Node& map, const char* what, const std::vector<std::string>& known) {
  if (!map.IsMap()) {
    throw fault_at(map.Mark(), fmt::format("expected {}, as lines of `key: value`", what));
  }
  std::set<std::string> seen;
  for (const auto& entry : map) {
    const std::string& key = entry.first.Scalar();
    if (!seen.insert(key).second) {
      throw fault_at(entry.first.Mark(), fmt::format("'{}' is given twice", key));
    }
    const std::string near =
        key.size() < 4 || std::ranges::count(known, key) != 0 ? "" : suggest_names(key, known);
    if (!near.empty()) {
      throw fault_at(entry.first.Mark(), fmt::format("there is no key '{}'{}", key, near));
    }
  }
}

YAML::Node require(const YAML::Node& map, const char* key, YAML::NodeType::value type) {
  const YAML::Node value = map[key];
  if (!value || value.Type() != type || (value.IsScalar() && value.Scalar().empty())) {
    const char* const kind = type == YAML::NodeType::Sequence ? "a list" : "a name";
    throw fault_at(value ? value.Mark() : map.Mark(),
                   fmt::format("expected '{}' with {}", key, kind));
  }
  return value;
}

std::vector<std::string> read_names(const YAML::Node& instance, const char* key) {
  std::vector<std::string> names;
  for (const YAML::Node& name : require(instance, key, YAML::NodeType::Sequence)) {
    if (!name.IsScalar()) {
      throw fault_at(name.Mark(),
                     "expected the name of a tensor; quote one that has special characters");
    }
    names.push_back(name.Scalar());
  }
  return names;
}

/// Polygraphy dumps a NumPy number as its type and its bytes.
Scalar read_numpy_scalar(const YAML::Node& node) {
  char kind = 0;
  unsigned size = 0;
  const auto bytes = node[1].as<YAML::Binary>();
  if (!RE2::FullMatch(node[0]["args"][0].Scalar(), "([fiub])([1248])", &kind, &size) ||
      size != bytes.size()) {
    throw fault_at(node.Mark(), "this NumPy value is not a plain number");
  }
  const std::map<char, std::string> families = {
      {'f', "float"}, {'i', "int"}, {'u', "uint"}, {'b', "uint"}};
  uint64_t code = 0;
  std::memcpy(&code, bytes.data(), size);
  const double value =
      decode_element(parse_dtype(families.at(kind) + std::to_string(8 * size)), code);
  return kind == 'f' ? Scalar(value)
                     : Scalar(size == 8 ? static_cast<int64_t>(code) : static_cast<int64_t>(value));
}

/// yaml-cpp cannot parse a tagged block in a list, which is how those bytes are written.
std::string with_quoted_bytes(std::string text) {
  RE2::GlobalReplace(&text, R"(- !!binary \|\r?\n +([\w+/=]+))", "- !!binary \"\\1\"\n");
  return text;
}

bool is_numpy_scalar(const YAML::Node& node) { return node.Tag().ends_with("multiarray.scalar"); }

Scalar read_scalar(const YAML::Node& node) {
  static const RE2 integer(R"([-+]?\d+)");
  static const RE2 boolean("(?i)true|false|yes|no|on|off");
  if (is_numpy_scalar(node)) {
    return read_numpy_scalar(node);
  }
  if (!node.IsScalar()) {
    throw fault_at(node.Mark(), "an attribute must be a number, text or a flat list of those");
  }
  const std::string& text = node.Scalar();
  if (node.Tag().ends_with(":binary")) {
    const auto bytes = node.as<YAML::Binary>();
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  if (node.Tag() == "!" || node.Tag().ends_with(":str")) {
    return text;  // It was quoted.
  }
  if (RE2::FullMatch(text, integer)) {
    return node.as<int64_t>();
  }
  if (RE2::FullMatch(text, boolean)) {
    return node.as<bool>();
  }
  double number = 0;
  return YAML::convert<double>::decode(node, number) ? Scalar(number) : Scalar(text);
}

PluginInstance read_instance(const YAML::Node& node) {
  check_keys(node, "an instance", {"inputs", "outputs", "attributes", "graph"});
  PluginInstance instance = {read_names(node, "inputs"), read_names(node, "outputs")};
  if (node["graph"]) {
    instance.graph = require(node, "graph", YAML::NodeType::Scalar).Scalar();
  }
  const YAML::Node attributes = node["attributes"];
  if (!attributes || attributes.IsNull()) {
    return instance;
  }
  check_keys(attributes, "attributes", {});
  std::vector<ConfigAttribute>& list = instance.attributes.emplace();
  for (const auto& entry : attributes) {
    ConfigAttribute& attribute = list.emplace_back(ConfigAttribute{entry.first.Scalar()});
    attribute.is_list = entry.second.IsSequence() && !is_numpy_scalar(entry.second);
    if (!attribute.is_list) {
      attribute.values.push_back(read_scalar(entry.second));
      continue;
    }
    for (const YAML::Node& item : entry.second) {
      attribute.values.push_back(read_scalar(item));
    }
  }
  return instance;
}

}  // namespace

Attribute ConfigAttribute::to_attribute() const {
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<std::string> texts;
  for (const Scalar& value : values) {
    if (const auto* const text = std::get_if<std::string>(&value)) {
      texts.push_back(*text);
    } else if (const auto* const number = std::get_if<double>(&value)) {
      floats.push_back(static_cast<float>(*number));
    } else {
      const auto* const flag = std::get_if<bool>(&value);
      integers.push_back(flag != nullptr ? static_cast<int64_t>(*flag) : std::get<int64_t>(value));
      floats.push_back(static_cast<float>(integers.back()));
    }
  }
  if (!texts.empty() && !floats.empty()) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("its attribute '{}' mixes text and numbers", name));
  }
  const auto one_or_all = [&](const auto& all) {
    return Attribute{.name = name,
                     .value = is_list ? AttributeValue(all) : AttributeValue(all.at(0))};
  };
  if (!texts.empty()) {
    return one_or_all(texts);
  }
  return integers.size() == floats.size() ? one_or_all(integers) : one_or_all(floats);
}

PluginConfig parse_plugin_config(const std::string& text) {
  PluginConfig config;
  try {
    for (const YAML::Node& document : load_yaml_documents(with_quoted_bytes(text))) {
      if (document.IsNull()) {
        continue;
      }
      check_keys(document, "a plugin", {"name", "op", "instances"});
      PluginEntry entry = {require(document, "name", YAML::NodeType::Scalar).Scalar(),
                           require(document, "op", YAML::NodeType::Scalar).Scalar()};
      if (!document["instances"] || !document["instances"].IsNull()) {
        for (const YAML::Node& instance :
             require(document, "instances", YAML::NodeType::Sequence)) {
          entry.instances.push_back(read_instance(instance));
        }
      }
      config.push_back(std::move(entry));
    }
  } catch (const YAML::Exception& error) {
    throw fault_at(error.mark, error.msg);
  }
  return config;
}

PluginConfig load_plugin_config(const std::filesystem::path& path) {
  try {
    return parse_plugin_config(read_text_file(path));
  } catch (const Error& error) {
    throw error.located(path);
  }
}

}  // namespace graftwork
