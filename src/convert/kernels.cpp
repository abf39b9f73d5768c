#include "convert/kernels.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <vector>

#include "internal/base/text.h"

namespace graftwork::convert {
namespace {

// scripts/onnxruntime_kernels.py makes the table, and describes its lines.
constexpr std::string_view kTable =
#include "convert/kernels.txt.inc"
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

}  // namespace graftwork::convert
