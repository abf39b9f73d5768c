#include <algorithm>
#include <bit>

#include "formats/tensorflow/messages.h"

// An attribute of a kind that the IR lacks keeps its whole AttrValue in `unmodelled`.
namespace graftwork::tf {
namespace {

// The fields of AttrValue. Its list has the same, but for the functions.
enum ValueField : uint8_t {
  kList = 1,
  kText = 2,
  kInteger = 3,
  kFloat = 4,
  kBool = 5,
  kType = 6,
  kShape = 7,
  kTensor = 8,
  kPlaceholder = 9,
  kListedFunction = 9,
  kFunction = 10,
};

enum FunctionValueField : uint8_t { kFunctionName = 1, kFunctionAttributes = 2 };

std::string describe_shape(const PartialShape& shape) {
  return shape ? format_shape(*shape) : "unknown rank";
}

template <typename Result, typename Items, typename Convert>
std::vector<Result> converted(const Items& items, const Convert& convert) {
  std::vector<Result> results;
  for (const auto& item : items) {
    results.push_back(convert(item));
  }
  return results;
}

std::vector<int64_t> integers_in(const wire::Message& list, uint32_t field) {
  const std::vector<uint64_t> bits = list.numbers(field);
  return {bits.begin(), bits.end()};
}

float to_float(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

Constant to_constant(const SourcePtr& message) { return {.tensor = read_tensor(message)}; }

/// Nothing unless the IR has that kind of value.
std::optional<AttributeValue> read_plain(const wire::Message& value) {
  if (value.fields().size() != 1) {
    return std::nullopt;
  }
  const std::vector<SourcePtr> tensors = value.sources(kTensor);
  const wire::Message list = value.child(kList);
  if (!tensors.empty()) {
    return to_constant(tensors.front());
  }
  if (value.has(kText)) {
    return value.text(kText);
  }
  if (value.has(kInteger)) {
    return value.integer(kInteger);
  }
  if (value.has(kFloat)) {
    return to_float(value.integer(kFloat));
  }
  if (list.has(kText)) {
    return list.texts(kText);
  }
  if (list.has(kFloat)) {
    return converted<float>(list.numbers(kFloat, wire::Type::Fixed32), to_float);
  }
  if (list.has(kTensor)) {
    return converted<Constant>(list.sources(kTensor), to_constant);
  }
  if (list.has(kInteger) || (value.has(kList) && list.fields().empty())) {
    return integers_in(list, kInteger);
  }
  return std::nullopt;
}

std::vector<Type> types_of(const wire::Message& value) {
  const wire::Message& holder = value.has(kList) ? value.child(kList) : value;
  return converted<Type>(holder.numbers(kType),
                         [](uint64_t number) { return static_cast<Type>(number); });
}

std::vector<PartialShape> shapes_of(const wire::Message& value) {
  const wire::Message& holder = value.has(kList) ? value.child(kList) : value;
  return converted<PartialShape>(holder.children(kShape), read_shape);
}

std::vector<wire::Message> functions_of(const wire::Message& value) {
  return value.has(kList) ? value.child(kList).children(kListedFunction)
                          : value.children(kFunction);
}

std::string function_name(const wire::Message& function) { return function.text(kFunctionName); }

AttributeValue readable_form(const wire::Message& value) {
  if (value.has(kBool)) {
    return value.integer(kBool);
  }
  if (value.child(kList).has(kBool)) {
    return integers_in(value.child(kList), kBool);
  }
  const std::vector<PartialShape> shapes = shapes_of(value);
  if (const PartialShape shape = shapes.empty() ? std::nullopt : shapes.front();
      shape && value.has(kShape)) {
    return *shape;
  }
  std::vector<std::string> words = converted<std::string>(shapes, describe_shape);
  for (const Type type : types_of(value)) {
    words.push_back(name_of(type));
  }
  for (const wire::Message& function : functions_of(value)) {
    words.push_back(function_name(function));
  }
  if (value.has(kList)) {
    return words;
  }
  return words.empty() ? AttributeValue() : words.front();
}

Attribute from_value(std::string name, const wire::Message& value) {
  if (std::optional<AttributeValue> plain = read_plain(value)) {
    return {.name = std::move(name), .value = std::move(*plain)};
  }
  return {.name = std::move(name),
          .value = readable_form(value),
          .reference = value.text(kPlaceholder),
          .unmodelled = value.bytes_except()};
}

Attribute from_bytes(std::string name, std::string value) {
  return from_value(std::move(name), wire::Message(std::move(value)));
}

Rope write_value(const Attribute& attribute, Type tensor_type) {
  Rope values;
  if (!attribute.unmodelled.empty()) {
    values.append(attribute.unmodelled);
    return values;
  }
  for (const std::string& text : attribute.all<std::string>()) {
    values.append(wire::delimited_field(kText, text));
  }
  for (const int64_t integer : attribute.all<int64_t>()) {
    values.append(wire::varint_field(kInteger, integer));
  }
  for (const float number : attribute.all<float>()) {
    values.append(wire::number_field(kFloat, wire::Type::Fixed32, std::bit_cast<uint32_t>(number)));
  }
  for (const Constant& constant : attribute.all<Constant>()) {
    wire::append_delimited(values, kTensor, write_tensor(constant.tensor, tensor_type));
  }
  const auto is_list = []<typename T>(const T& /*value*/) {
    return std::ranges::range<T> && !std::is_same_v<T, std::string>;
  };
  if (!std::visit(is_list, attribute.value)) {
    return values;
  }
  Rope list;
  wire::append_delimited(list, kList, std::move(values));
  return list;
}

}  // namespace

Attribute read_attribute(const wire::Message& entry) {
  return from_value(entry.text(kMapKey), entry.child(kMapValue));
}

Rope write_attribute(const Attribute& attribute, Type tensor_type) {
  Rope entry;
  entry.append(wire::delimited_field(kMapKey, attribute.name));
  wire::append_delimited(entry, kMapValue, write_value(attribute, tensor_type));
  return entry;
}

Attribute bool_attribute(std::string name, bool value) {
  return from_bytes(std::move(name), wire::varint_field(kBool, value ? 1 : 0));
}

Attribute type_attribute(std::string name, Type type) {
  return from_bytes(std::move(name), wire::varint_field(kType, static_cast<uint64_t>(type)));
}

Attribute types_attribute(std::string name, const std::vector<Type>& types) {
  std::string list;
  for (const Type type : types) {
    list += wire::varint_field(kType, static_cast<uint64_t>(type));
  }
  return from_bytes(std::move(name), wire::delimited_field(kList, list));
}

Attribute shape_attribute(std::string name, const PartialShape& shape) {
  return from_bytes(std::move(name), wire::delimited_field(kShape, write_shape(shape)));
}

Attribute shapes_attribute(std::string name, const std::vector<PartialShape>& shapes) {
  std::string list;
  for (const PartialShape& shape : shapes) {
    list += wire::delimited_field(kShape, write_shape(shape));
  }
  return from_bytes(std::move(name), wire::delimited_field(kList, list));
}

std::vector<Type> types_in(const Attribute& attribute) {
  return types_of(wire::Message(attribute.unmodelled));
}

std::vector<PartialShape> shapes_in(const Node& node, std::string_view attribute) {
  const Attribute* const found = node.attribute(attribute);
  return shapes_of(wire::Message(found != nullptr ? found->unmodelled : ""));
}

std::vector<std::string> functions_in(const Attribute& attribute) {
  if (attribute.unmodelled.empty() || attribute.all<std::string>().empty()) {
    return {};
  }
  return converted<std::string>(functions_of(wire::Message(attribute.unmodelled)), function_name);
}

Attribute with_functions(const Attribute& attribute, const std::vector<std::string>& names) {
  const wire::Message value(attribute.unmodelled);
  const bool is_list = value.has(kList);
  std::string bytes;
  size_t index = 0;
  for (const wire::Message& function : functions_of(value)) {
    bytes += wire::delimited_field(is_list ? kListedFunction : kFunction,
                                   wire::delimited_field(kFunctionName, names.at(index++)) +
                                       function.bytes_except({kFunctionName}));
  }
  return from_bytes(attribute.name, is_list ? wire::delimited_field(kList, bytes) : bytes);
}

Attribute function_attribute(std::string name, const Attribute& functions, size_t index) {
  const wire::Message function = functions_of(wire::Message(functions.unmodelled)).at(index);
  return from_bytes(std::move(name), wire::delimited_field(kFunction, function.bytes_except()));
}

std::vector<Attribute> function_attributes(const Attribute& attribute, size_t index) {
  const wire::Message function = functions_of(wire::Message(attribute.unmodelled)).at(index);
  return converted<Attribute>(function.children(kFunctionAttributes), read_attribute);
}

}  // namespace graftwork::tf
