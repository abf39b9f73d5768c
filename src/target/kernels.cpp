#include "internal/target/kernels.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/graph/operators.h"

namespace graftwork {
namespace {

// scripts/onnxruntime_kernels.py makes the table, and describes its lines.
constexpr std::string_view kTable =
#include "target/kernels.txt.inc"
    ;

struct Kernels {
  int64_t first_opset = 0;
  int64_t last_opset = 0;
  std::vector<DType> types;
};

using Table = std::multimap<std::pair<std::string_view, std::string_view>, Kernels>;

Table parse_table() {
  Table table;
  for (const std::string_view line : absl::StrSplit(kTable, '\n', absl::SkipEmpty())) {
    const std::vector<std::string_view> words = absl::StrSplit(line, ' ');
    const auto number = [&](size_t index) {
      return to_number<int32_t>(words.at(index)).value_or(0);
    };
    Kernels kernels = {number(1), number(2)};
    for (size_t index = 4; index < words.size(); ++index) {
      kernels.types.push_back(static_cast<DType>(number(index)));
    }
    table.emplace(std::pair(words.at(0), words.at(3)), std::move(kernels));
  }
  return table;
}

}  // namespace

bool has_kernel(std::string_view op, int64_t opset, std::string_view variable, DType dtype) {
  static const Table table = parse_table();
  const auto [first, end] = table.equal_range({op, variable});
  // A variable that no kernel restricts is left to the schema, and float16 runs as float32.
  return first == end || std::any_of(first, end, [&](const auto& entry) {
           const auto& [first_opset, last_opset, types] = entry.second;
           const auto is_listed = [&](DType each) { return std::ranges::count(types, each) != 0; };
           return opset >= first_opset && opset <= last_opset &&
                  (is_listed(dtype) || (dtype == DType::Float16 && is_listed(DType::Float32)));
         });
}

bool loses_a_kernel(const Model& model, int64_t opset) {
  constexpr int64_t kRevisionWithoutKernels = 22;
  const auto is_lost = [](const Node& node) {
    return node.op.type.starts_with("Random") ||
           is_one_of(node,
                     {"GlobalLpPool", "LpNormalization", "MaxRoiPool", "Multinomial", "RoiAlign"});
  };
  return opset >= kRevisionWithoutKernels &&
         std::ranges::any_of(all_graphs(model), [&](const Graph* graph) {
           return std::ranges::any_of(graph->nodes(), is_lost);
         });
}

std::string find_missing_kernel(const Node& node, const Model& model,
                                const FunctionTable& functions, const Inference& facts) {
  const std::optional<Schema> schema = Schema::find(node, model.opsets);
  if (!schema) {
    const bool is_its_own =
        node.op.domain == "com.microsoft" ||
        (is_default_domain(node.op.domain) && node.op.type.ends_with("LayerNormalization"));
    return is_its_own || functions.contains(node.op) ? "" : "the operator is not known";
  }
  const int64_t opset =
      std::clamp(find_opset_version(model.opsets, "").value_or(0), kFirstOpset, kLastOpset);
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    const ValueType& type = facts.fact(node.input(slot)).type;
    const std::string_view variable = schema->type_variable(Schema::Side::Input, slot);
    if (type.dtype != DType::Undefined && type.other.empty() && is_default_domain(node.op.domain) &&
        !has_kernel(node.op.type, opset, variable, type.dtype)) {
      return "the CPU provider has no kernel for " + name_of(type.dtype);
    }
  }
  for (const Graph* const body : subgraphs_of(node)) {
    for (const Node& inner : body->nodes()) {
      if (const std::string gap = find_missing_kernel(inner, model, functions, facts);
          !gap.empty()) {
        return fmt::format("it holds {}: {}", describe(inner), gap);
      }
    }
  }
  return "";
}

}  // namespace graftwork
