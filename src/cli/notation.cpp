#include "cli/notation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "graftwork/graph/names.h"
#include "internal/base/text.h"

namespace graftwork::cli {
namespace {

Error expected(std::string_view form, std::string_view word) {
  return {ErrorCode::InvalidArgument, fmt::format("expected {}, not '{}'", form, word)};
}

bool is_quoted(std::string_view text) {
  return text.size() >= 2 && text.front() == text.back() && (text[0] == '\'' || text[0] == '"');
}

std::string unquoted(const std::string& text) {
  return is_quoted(text) ? text.substr(1, text.size() - 2) : text;
}

/// The items of "[a, b]"; nothing for any other text.
std::optional<Words> to_list(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) {
    return std::nullopt;
  }
  Words items = {""};
  char quote = 0;
  for (const char letter : text.substr(1, text.size() - 2)) {
    if (letter == ',' && quote == 0) {
      items.emplace_back();
      continue;
    }
    if ((letter == '\'' || letter == '"') && (quote == 0 || quote == letter)) {
      quote = quote == 0 ? letter : '\0';
    }
    items.back() += letter;
  }
  for (std::string& item : items) {
    item.erase(item.find_last_not_of(' ') + 1).erase(0, item.find_first_not_of(' '));
  }
  if (items.back().empty()) {
    items.pop_back();
  }
  return items;
}

/// The name before the last colon, which is empty if there is none, and the value after it.
std::pair<std::string, std::string> split_name(const std::string& word) {
  const size_t colon = word.rfind(':');
  return {colon == std::string::npos ? "" : word.substr(0, colon), word.substr(colon + 1)};
}

std::optional<std::vector<Dimension>> to_shape(const std::string& text) {
  const std::optional<Words> items = to_list(text);
  if (!items) {
    return std::nullopt;
  }
  std::vector<Dimension> shape;
  for (const std::string& item : *items) {
    const std::optional<int64_t> size = to_number<int64_t>(item);
    if (item.empty() || size.value_or(0) < -1 || (!size && to_number<double>(item))) {
      return std::nullopt;
    }
    const bool is_unnamed = size == -1 || item == "?";
    shape.push_back(is_unnamed ? Dimension()
                               : Dimension{.size = size, .symbol = size ? "" : unquoted(item)});
  }
  return shape;
}

template <typename Value>
void add_once(std::map<std::string, Value>& values, const std::string& name, Value value) {
  if (!values.emplace(name, std::move(value)).second) {
    throw Error(ErrorCode::InvalidArgument, name.empty()
                                                ? "only one value may go without a name"
                                                : fmt::format("'{}' is given twice", name));
  }
}

AttributeValue to_attribute_value(const std::string& text) {
  const std::optional<Words> list = to_list(text);
  std::vector<int64_t> integers;
  std::vector<float> floats;
  Words texts;
  for (const std::string& item : list.value_or(Words{text})) {
    if (const std::optional<int64_t> integer = to_number<int64_t>(item)) {
      integers.push_back(*integer);
    }
    if (const std::optional<float> number = to_number<float>(item)) {
      floats.push_back(*number);
    }
    texts.push_back(unquoted(item));
  }
  const auto one_or_all = [&](const auto& values) {
    return list ? AttributeValue(values) : AttributeValue(values.front());
  };
  if (integers.size() == texts.size()) {
    return one_or_all(integers);
  }
  return floats.size() == texts.size() ? one_or_all(floats) : one_or_all(texts);
}

Port parse_port(const std::string& word, const Model& model) {
  const auto is_tensor = [&](const std::string& name) {
    return find_value(model, name) != nullptr || name.find(':') == std::string::npos;
  };
  Port port = {.name = word};
  for (int fields = 0; fields < 2 && !is_tensor(port.name); ++fields) {
    const auto [name, field] = split_name(port.name);
    if (to_number<int64_t>(field)) {
      break;  // TensorFlow's "name:0".
    }
    if (field.starts_with('[')) {
      port.type.shape = to_shape(field);
    } else if (field != "auto" && fields == 0) {
      port.type.dtype = parse_dtype(field);
    }
    if (field != "auto" && !port.type.shape && (fields == 1 || field.starts_with('['))) {
      throw expected("NAME:[SIZE,...]:DTYPE", word);
    }
    port.name = name;
  }
  return port;
}

}  // namespace

std::map<std::string, std::vector<Dimension>> parse_named_shapes(const Words& words) {
  std::map<std::string, std::vector<Dimension>> shapes;
  for (const std::string& word : words) {
    const auto [name, text] = split_name(word);
    const auto shape = to_shape(text);
    if (name.empty() || !shape) {
      throw expected("NAME:[SIZE,...]", word);
    }
    add_once(shapes, name, *shape);
  }
  return shapes;
}

std::map<std::string, Shape> parse_fixed_shapes(const Words& words) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, dimensions] : parse_named_shapes(words)) {
    const std::optional<Shape> shape = ValueType{.shape = dimensions}.fixed_shape();
    if (!shape) {
      throw Error(ErrorCode::InvalidArgument, "needs a size for each dimension", {},
                  describe("input", name));
    }
    shapes.emplace(name, *shape);
  }
  return shapes;
}

std::map<std::string, ValueRange> parse_ranges(const Words& words) {
  std::map<std::string, ValueRange> ranges;
  for (const std::string& word : words) {
    const auto [name, text] = split_name(word);
    const Words ends = to_list(text).value_or(Words());
    const auto end = [&](size_t index) {
      return ends.size() == 2 ? to_number<double>(ends[index]).value_or(NAN) : NAN;
    };
    if (!std::isfinite(end(0)) || !std::isfinite(end(1)) || end(0) > end(1)) {
      throw expected("[LOW,HIGH] or NAME:[LOW,HIGH]", word);
    }
    add_once(ranges, name, {end(0), end(1)});
  }
  return ranges;
}

double parse_tolerance(const std::string& word) {
  const double tolerance = to_number<double>(word).value_or(-1);
  if (tolerance < 0 || std::isnan(tolerance)) {
    throw expected("a tolerance such as 1e-3", word);
  }
  return tolerance;
}

std::map<std::string, double> parse_tolerances(const Words& words) {
  std::map<std::string, double> tolerances;
  for (const std::string& word : words) {
    const auto [name, text] = split_name(word);
    add_once(tolerances, name, parse_tolerance(text));
  }
  return tolerances;
}

std::vector<Port> parse_ports(const Words& words, const Model& model) {
  std::vector<Port> ports;
  for (const std::string& word : words) {
    ports.push_back(parse_port(word, model));
  }
  return ports;
}

std::vector<Attribute> parse_attributes(const Words& words) {
  std::vector<Attribute> attributes;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw expected("NAME=VALUE", word);
    }
    attributes.push_back(
        {.name = word.substr(0, equals), .value = to_attribute_value(word.substr(equals + 1))});
  }
  return attributes;
}

}  // namespace graftwork::cli
