#include "freeze/vocabulary_files.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>

#include "internal/base/limits.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/file_source.h"

namespace graftwork::freezing {
namespace {

// In place of a column's number.
constexpr int64_t kWholeLine = -2;
constexpr int64_t kLineNumber = -1;

/// TensorFlow 2 hands the path on through a variable.
const Node* origin_of_path(const Value* path) {
  const Node* node = path->producer();
  for (int step = 0; node != nullptr && step < limits::kGraphNesting; ++step) {
    if (tf::is_any_of(*node, {"Identity", "ReadVariableOp"})) {
      node = node->input(0)->producer();
      continue;
    }
    const std::span<const Use> uses =
        tf::is_variable(*node) ? node->output(0)->uses() : std::span<const Use>();
    const auto assignment = std::ranges::find(uses, "AssignVariableOp",
                                              [](const Use& use) { return use.node->op.type; });
    if (assignment == uses.end()) {
      break;
    }
    node = assignment->node->input(1)->producer();
  }
  return node;
}

/// As TensorFlow reads them: bytes, less any carriage return.
std::vector<std::string> read_lines(const std::string& file, int64_t count) {
  const SourcePtr bytes = file_source(std::make_shared<InputFile>(file));
  if (bytes->size() > limits::kTextFileBytes) {
    throw Error(ErrorCode::LimitExceeded, "is over 100 MiB");
  }
  std::string text = bytes->read_string(0, bytes->size());
  std::erase(text, '\r');
  text.resize(text.size() - (text.ends_with('\n') ? 1 : 0));
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  const bool is_short = std::ssize(lines) < count;
  lines.resize(count < 0 || is_short ? lines.size() : count);
  if (is_short || std::ranges::count(lines, "") != 0) {
    throw Error(ErrorCode::InvalidInput, "has an empty line, or fewer lines than its table");
  }
  return lines;
}

Tensor read_column(const Node& filler, const std::vector<std::string>& lines, int64_t column,
                   DType dtype) {
  std::vector<std::string> cells;
  for (const std::string& line : lines) {
    const std::vector<std::string> parts =
        column < 0 ? std::vector{line}
                   : absl::StrSplit(line, filler.attribute_or<std::string>("delimiter", "\t"));
    if (column < kWholeLine || column >= std::ssize(parts)) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("has no column {} in line {}", column, cells.size() + 1));
    }
    cells.push_back(
        column == kLineNumber
            ? std::to_string(std::ssize(cells) + filler.attribute_or<int64_t>("offset", 0))
            : parts[std::max<int64_t>(column, 0)]);
  }
  if (dtype == DType::String) {
    return Tensor::from_strings({std::ssize(cells)}, cells);
  }
  std::vector<int64_t> integers(cells.size());
  std::vector<double> reals(cells.size());
  for (size_t index = 0; index < cells.size(); ++index) {
    if (!(is_integer(dtype) ? absl::SimpleAtoi(cells[index], &integers[index])
                            : absl::SimpleAtod(cells[index], &reals[index]))) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("has no {} in line {}", name_of(dtype), index + 1));
    }
  }
  return is_integer(dtype) ? cast_tensor(Tensor::from_integers(integers), dtype)
                           : Tensor::from_numbers(dtype, {std::ssize(reals)}, reals);
}

}  // namespace

void inline_vocabulary_file(Node& filler, std::span<const Property> assets) {
  const Node* const origin = filler.op.type.starts_with("InitializeTableFromTextFile")
                                 ? origin_of_path(filler.input(1))
                                 : nullptr;
  const auto asset =
      std::ranges::find(assets, origin != nullptr ? origin->name() : "", &Property::key);
  if (asset == assets.end()) {
    return;
  }
  const Node& table = *filler.input(0)->producer();
  std::vector<Value*> inputs = {filler.input(0)};
  try {
    const std::vector<std::string> lines =
        read_lines(asset->value, filler.attribute_or<int64_t>("vocab_size", -1));
    for (const std::string part : {"key", "value"}) {
      const tf::Type type = tf::type_in(table, part + "_dtype");
      const Tensor column = read_column(
          filler, lines, filler.attribute_or(part + "_index", kWholeLine), tf::to_dtype(type));
      inputs.push_back(tf::add_node(filler.graph(), "Const", filler.name() + "/" + part, {},
                                    tf::constant_attributes(column, type), &filler)
                           .output(0));
    }
  } catch (const Error& error) {
    throw error.located(asset->value);
  }
  tf::replace_node(filler, filler.op.type.ends_with("V2") ? "InitializeTableV2" : "InitializeTable",
                   inputs,
                   {tf::type_attribute("Tkey", tf::type_in(table, "key_dtype")),
                    tf::type_attribute("Tval", tf::type_in(table, "value_dtype"))});
}

}  // namespace graftwork::freezing
