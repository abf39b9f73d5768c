#include "commands/options/constants.h"

#include <fmt/format.h>

#include <algorithm>

#include "commands/entries.h"
#include "commands/options/notation.h"
#include "graftwork/graph/names.h"
#include "graftwork/surgery/constant_inputs.h"
#include "internal/formats/array_file.h"
#include "internal/surgery/literals.h"

namespace graftwork::commands {
namespace {

constexpr size_t kDeepestList = 32;

bool names_an_array_file(const std::string& text) { return lower_case_extension(text) == ".npy"; }

std::optional<std::string> as_word(const Setting& setting) {
  if (const bool* const flag = setting.get<bool>()) {
    return *flag ? "true" : "false";
  }
  const auto* const real = setting.get<double>();
  return real != nullptr ? fmt::format("{:#}", *real) : as_text(setting);  // 2.0 stays a float.
}

std::optional<Setting::List> as_rows(const Setting& setting) {
  const bool is_quoted = setting.get<std::string>() != nullptr && !setting.is_plain;
  return is_quoted ? std::nullopt : as_list(setting);
}

/// An array as it is, and anything else as a tensor of words. Nothing for lists of uneven lengths.
std::optional<Tensor> as_literal(const Setting& setting) {
  if (const auto* const array = setting.get<Tensor>()) {
    return *array;
  }
  Shape shape;
  Setting::List level = {setting};
  while (!level.empty() && as_rows(level.front()) && shape.size() < kDeepestList) {
    shape.push_back(std::ssize(as_rows(level.front()).value_or(Setting::List())));
    for (const Setting& item : std::exchange(level, {})) {
      const std::optional<Setting::List> rows = as_rows(item);
      if (!rows || std::ssize(*rows) != shape.back()) {
        return std::nullopt;
      }
      level.insert(level.end(), rows->begin(), rows->end());
    }
  }
  Names words;
  for (const Setting& item : level) {
    const std::optional<std::string> word = as_word(item);
    if (!word || as_rows(item)) {
      return std::nullopt;
    }
    words.push_back(*word);
  }
  return Tensor::from_strings(shape, words);
}

Tensor expect_literal(const Setting& setting) {
  if (std::optional<Tensor> literal = as_literal(setting)) {
    return *literal;
  }
  throw misuse(fmt::format("cannot take '{}': a constant is a value, or lists of equal lengths",
                           describe_setting(setting)));
}

Setting plain_text(const std::string& text) { return {.value = text, .is_plain = true}; }

bool spells_a_constant(const std::string& text) {
  const std::optional<Tensor> literal = as_literal(plain_text(text));
  return !literal || !literal->shape().empty() || natural_type(*literal) != DType::String;
}

}  // namespace

TensorMap Constants::load() const {
  TensorMap values;
  for (const auto& [name, entry] : entries) {
    const auto* const path = std::get_if<std::filesystem::path>(&entry);
    values.emplace(name, path != nullptr ? load_array_file(*path) : std::get<Tensor>(entry));
  }
  return values;
}

std::vector<NodeInput> Operands::resolve(const Model& model) const {
  std::vector<NodeInput> operands = entries;
  for (NodeInput& operand : operands) {
    const auto* const text = std::get_if<std::string>(&operand);
    if (text == nullptr || find_value(model, *text) != nullptr) {
      continue;
    }
    if (names_an_array_file(*text)) {
      operand = load_array_file(folder / *text);
    } else if (spells_a_constant(*text)) {
      try {
        operand = expect_literal(plain_text(*text));
      } catch (const Error& error) {
        throw misuse("the option `inputs` " + error.cause());
      }
    }
  }
  return operands;
}

Option option::constant_inputs(Constants* target) {
  const auto assign = [=](const Setting& given) {
    for (const auto& [name, value] : named_values(given, '=')) {
      if (name.empty()) {
        throw misuse(fmt::format("takes NAME=VALUE, not '{}'", describe_setting(value)));
      }
      const auto [entry, is_new] = target->entries.emplace(name, expect_literal(value));
      if (!is_new) {
        throw misuse(fmt::format("is given '{}' twice", name));
      }
      if (const std::string text = as_text(value).value_or(""); names_an_array_file(text)) {
        entry->second = std::filesystem::path(text);
      }
    }
  };
  const auto locate = [=](const std::filesystem::path& folder) {
    Names paths;
    for (auto& [name, entry] : target->entries) {
      if (auto* const path = std::get_if<std::filesystem::path>(&entry)) {
        *path = folder / *path;
        paths.push_back(path->string());
      }
    }
    return paths;
  };
  return {{"--constant-inputs", "Inputs to fix, such as is_training=false, k=[1,2] or m=mask.npy",
           Arity::Many, "NAME=VALUE", "Constants"},
          assign,
          locate,
          PathRole::Read};
}

Option option::operands(const char* names, std::string help, Operands* target) {
  const auto assign = [=](const Setting& given) {
    for (const Setting& item : one_or_many(given)) {
      const auto* const text = item.get<std::string>();
      target->entries.push_back(text != nullptr ? NodeInput(*text)
                                                : NodeInput(expect_literal(item)));
    }
  };
  const auto locate = [=](const std::filesystem::path& folder) {
    target->folder = folder;
    Names paths;
    for (const NodeInput& entry : target->entries) {
      const auto* const text = std::get_if<std::string>(&entry);
      if (text != nullptr && names_an_array_file(*text)) {
        paths.push_back((folder / *text).string());
      }
    }
    return paths;
  };
  return {{names, std::move(help), Arity::Many, "NAME|VALUE", "Operands"},
          assign,
          locate,
          PathRole::Read};
}

void report_constant_inputs(const TensorMap& constants, const Model& model, Report& report) {
  for (const auto& [name, tensor] : constants) {
    report.document["constant_inputs"].push_back(
        {{"name", name}, {"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}});
    report.text.line(fmt::format("Made '{}' a constant: {}", name,
                                 format_tensor_type(tensor.dtype(), tensor.shape())));
  }
  if (!constants.empty()) {
    report.warn(warn_of_unused_inputs(model));
  }
}

}  // namespace graftwork::commands
