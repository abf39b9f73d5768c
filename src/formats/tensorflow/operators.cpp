#include "internal/formats/tensorflow/operators.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "formats/tensorflow/messages.h"
#include "formats/tensorflow/operator_table.h"

namespace graftwork::tf {
namespace {

// scripts/tensorflow_operators.py makes the table, and describes its lines.
constexpr std::string_view kTable =
#include "formats/tensorflow/operators.txt.inc"
    ;

constexpr int64_t kMostPorts = 100'000;

enum DefinitionField : uint8_t { kInputs = 2, kOutputs = 3, kIsStateful = 17 };

Argument parse_argument(std::string_view word) {
  Argument argument;
  if (const size_t colon = word.find(':'); colon != std::string_view::npos) {
    argument.name = word.substr(0, colon);
    word.remove_prefix(colon + 1);
  }
  argument.is_reference = word.starts_with('&');
  word.remove_prefix(argument.is_reference ? 1 : 0);
  if (word.starts_with('*')) {
    argument.list_attribute = word.substr(1);
    return argument;
  }
  if (const size_t star = word.find('*'); star != std::string_view::npos) {
    argument.count_attribute = word.substr(0, star);
    word.remove_prefix(star + 1);
  }
  if (const std::optional<int32_t> number = to_number<int32_t>(word)) {
    argument.type = static_cast<Type>(*number);
  } else {
    argument.type_attribute = word;
  }
  return argument;
}

/// It serves as a count, a type or a list of types, whichever is asked of it.
Attribute parse_default(std::string_view word) {
  const std::pair<std::string, std::string_view> parts = absl::StrSplit(word, '=');
  std::vector<Type> types;
  for (const std::string_view number : absl::StrSplit(parts.second, ',', absl::SkipEmpty())) {
    types.push_back(static_cast<Type>(to_number<int32_t>(number).value_or(0)));
  }
  Attribute attribute = types_attribute(parts.first, types);
  attribute.value = to_number<int64_t>(parts.second).value_or(0);
  return attribute;
}

OperatorDefinition parse_definition(std::string_view words) {
  OperatorDefinition definition;
  std::vector<Argument>* side = &definition.inputs;
  for (const std::string_view word : absl::StrSplit(words, ' ')) {
    if (word == "stateful") {
      definition.is_stateful = true;
    } else if (word == "->" || word == ";") {
      side = word == "->" ? &definition.outputs : nullptr;
    } else if (side != nullptr) {
      side->push_back(parse_argument(word));
    } else {
      definition.defaults.push_back(parse_default(word));
    }
  }
  return definition;
}

using Table = std::unordered_map<std::string_view, OperatorDefinition>;

Table parse_table() {
  Table table;
  for (const std::string_view line : absl::StrSplit(kTable, '\n', absl::SkipEmpty())) {
    const size_t space = line.find(' ');
    table.emplace(line.substr(0, space), parse_definition(line.substr(space + 1)));
  }
  return table;
}

const Attribute* find_attribute(std::string_view name, const Node& node,
                                const OperatorDefinition* definition) {
  const Attribute* const own = node.attribute(name);
  if (own != nullptr || definition == nullptr) {
    return own;
  }
  const auto usual = std::ranges::find(definition->defaults, name, &Attribute::name);
  return usual != definition->defaults.end() ? &*usual : nullptr;
}

Type first_type_in(const Attribute* attribute) {
  const std::vector<Type> types = attribute != nullptr ? types_in(*attribute) : std::vector<Type>();
  return types.empty() ? Type::Invalid : types.front();
}

std::optional<std::vector<Type>> all_port_types(const Node& node,
                                                std::vector<Argument> OperatorDefinition::* side) {
  const OperatorDefinition* const definition = find_definition(node.op.type);
  if (definition == nullptr) {
    return std::nullopt;
  }
  std::vector<Type> all;
  for (const Argument& argument : definition->*side) {
    const std::optional<std::vector<Type>> types = port_types(argument, node, *definition);
    if (!types) {
      return std::nullopt;
    }
    all.insert(all.end(), types->begin(), types->end());
  }
  return all;
}

}  // namespace

const OperatorDefinition* find_definition(std::string_view type) {
  static const Table table = parse_table();
  const auto found = table.find(type);
  return found == table.end() ? nullptr : &found->second;
}

Argument read_argument(const wire::Message& argument) {
  return {.name = argument.text(1),
          .type = static_cast<Type>(argument.integer(3)),
          .type_attribute = argument.text(4),
          .count_attribute = argument.text(5),
          .list_attribute = argument.text(6),
          .is_reference = argument.integer(16) != 0};
}

OperatorDefinition read_definition(const wire::Message& definition) {
  OperatorDefinition result = {.is_stateful = definition.integer(kIsStateful) != 0};
  std::ranges::transform(definition.children(kInputs), std::back_inserter(result.inputs),
                         read_argument);
  std::ranges::transform(definition.children(kOutputs), std::back_inserter(result.outputs),
                         read_argument);
  return result;
}

std::optional<std::vector<Type>> port_types(const Argument& argument, const Node& node,
                                            const OperatorDefinition& definition) {
  const auto find = [&](const std::string& name) {
    return find_attribute(name, node, &definition);
  };
  if (!argument.list_attribute.empty()) {
    const Attribute* const list = find(argument.list_attribute);
    const bool tells = list != nullptr && list->reference.empty();
    return tells ? std::optional(types_in(*list)) : std::nullopt;
  }
  int64_t count = 1;
  if (!argument.count_attribute.empty()) {
    const Attribute* const given = find(argument.count_attribute);
    if (given == nullptr || given->get<int64_t>() == nullptr) {
      return std::nullopt;
    }
    count = *given->get<int64_t>();
  }
  if (count < 0 || count > kMostPorts) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("has {} ports, where the limit is {}", count, kMostPorts), {},
                describe(node));
  }
  const Type type = argument.type_attribute.empty() ? argument.type
                                                    : first_type_in(find(argument.type_attribute));
  return std::vector(count, argument.is_reference ? reference_to(type) : type);
}

bool is_known_operator(std::string_view type) { return find_definition(type) != nullptr; }

bool is_any_of(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.op.type) != types.end();
}

bool is_stateful(const Node& node) {
  const OperatorDefinition* const definition = find_definition(node.op.type);
  return definition == nullptr || definition->is_stateful ||
         (std::ranges::any_of(definition->inputs, &Argument::is_reference) &&
          plain_operator(node) == node.op.type);
}

std::optional<std::vector<Type>> input_types(const Node& node) {
  return all_port_types(node, &OperatorDefinition::inputs);
}

std::optional<std::vector<Type>> output_types(const Node& node) {
  return all_port_types(node, &OperatorDefinition::outputs);
}

Type type_in(const Node& node, std::string_view attribute) {
  return first_type_in(find_attribute(attribute, node, find_definition(node.op.type)));
}

bool is_random(const Node& node) {
  return is_any_of(node, {"RandomUniform", "RandomUniformInt", "RandomStandardNormal",
                          "RandomShuffle", "RandomGamma", "RandomPoisson", "RandomPoissonV2",
                          "TruncatedNormal", "ParameterizedTruncatedNormal", "Multinomial"});
}

bool is_variable(const Node& node) {
  return is_any_of(node, {"Variable", "VariableV2", "VarHandleOp"});
}

std::string_view plain_operator(const Node& node) {
  const bool has_plain_form = is_any_of(
      node, {"RefSwitch", "RefMerge", "RefEnter", "RefExit", "RefNextIteration", "RefIdentity"});
  return std::string_view(node.op.type).substr(has_plain_form ? 3 : 0);
}

bool is_flow_control(const Node& node) {
  const std::string_view type = plain_operator(node);
  return type == "Switch" || type == "Merge" || type == "Enter" || type == "Exit" ||
         type == "NextIteration" || type == "LoopCond" || type == "_SwitchN";
}

bool writes_variable(const Node& node, size_t slot) {
  const std::string& type = node.op.type;
  const std::vector<Type> types = input_types(node).value_or(std::vector<Type>());
  if (slot >= types.size() || plain_operator(node) != type) {
    return false;
  }
  if (is_reference(types[slot])) {
    return type != "IsVariableInitialized";
  }
  const bool is_update = type.starts_with("Resource") && !type.starts_with("ResourceGather");
  return types[slot] == Type::Resource &&
         (is_update || type.starts_with("Assign") || type.starts_with("Stateful") ||
          type.starts_with("Rng") || type == "DestroyResourceOp") &&
         type != "StatefulPartitionedCall";
}

bool is_fixed_table(const Node& node) {
  return is_any_of(node, {"HashTable", "HashTableV2", "AnonymousHashTable"});
}

bool fills_table(const Node& node) {
  return node.op.type.starts_with("InitializeTable") ||
         node.op.type.starts_with("LookupTableImport");
}

}  // namespace graftwork::tf
