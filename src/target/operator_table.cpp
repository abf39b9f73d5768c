#include "graftwork/target/operator_table.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "graftwork/base/error.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

constexpr std::string_view kTensorRtRtx =
#include "target/tensorrt_rtx.txt.inc"
    ;
constexpr std::string_view kTensorRtDifferences =
#include "target/tensorrt.txt.inc"
    ;

size_t to_count(const std::string& word) {
  const std::optional<size_t> number = to_number<size_t>(word);
  if (!number) {
    throw Error(ErrorCode::InvalidInput, fmt::format("'{}' is not a whole number", word));
  }
  return *number;
}

OperatorTable::Entry parse_entry(std::span<const std::string> words) {
  OperatorTable::Entry entry;
  const std::map<std::string, std::vector<size_t>*> inputs = {{"constant:", &entry.constant_inputs},
                                                              {"literal:", &entry.literal_inputs},
                                                              {"zero:", &entry.zero_inputs},
                                                              {"shape:", &entry.shape_inputs},
                                                              {"absent:", &entry.absent_inputs}};
  for (const std::string& word : words) {
    const size_t sign = word.find_first_of(":=");
    if (sign == std::string::npos) {
      entry.dtypes.insert(parse_dtype(word));
      continue;
    }
    const std::string key = word.substr(0, sign + 1);
    const std::vector<std::string> items = absl::StrSplit(word.substr(sign + 1), ',');
    if (inputs.contains(key)) {
      std::ranges::transform(items, std::back_inserter(*inputs.at(key)), to_count);
    } else if (key == "outputs:") {
      entry.most_outputs = to_count(word.substr(sign + 1));
    } else if (key.ends_with('=')) {
      entry.attribute_values[word.substr(0, sign)] = items;
    } else {
      throw Error(
          ErrorCode::InvalidInput,
          fmt::format("expected a dtype, NAME=VALUE, outputs:N, constant:N or the like, not '{}'",
                      word));
    }
  }
  return entry;
}

void add_line(const std::vector<std::string>& words, OperatorTable& table) {
  const std::span<const std::string> rest = std::span(words).subspan(1);
  if (words.front() == "name:") {
    table.name = absl::StrJoin(rest, " ");
  } else if (words.front() == "dtypes:") {
    table.dtypes = parse_entry(rest).dtypes;
  } else if (words.front().ends_with(':')) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("expected an operator, name: or dtypes:, not '{}'", words.front()));
  } else if (rest.size() == 1 && rest.front() == "none") {
    table.operators.erase(words.front());
  } else {
    table.operators[words.front()] = parse_entry(rest);
  }
}

}  // namespace

void OperatorTable::add_text(const std::string& text) {
  const std::string lines =
      absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\u00A0", " "}});
  size_t number = 0;
  for (const std::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    try {
      if (!words.empty()) {
        add_line(words, *this);
      }
    } catch (const Error& error) {
      throw Error(ErrorCode::InvalidInput, fmt::format("line {}: {}", number, error.cause()));
    }
  }
}

void OperatorTable::add_file(const std::filesystem::path& path) {
  try {
    add_text(read_text_file(path));
  } catch (const Error& error) {
    throw error.located(path);
  }
}

OperatorTable tensorrt_operators(const std::string& provider) {
  OperatorTable table;
  table.add_text(std::string(kTensorRtRtx));
  if (provider != "tensorrt-rtx") {
    table.add_text(std::string(kTensorRtDifferences));
  }
  return table;
}

}  // namespace graftwork
