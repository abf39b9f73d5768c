#include "internal/commands/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/text.h"

namespace graftwork::commands {
namespace {

constexpr size_t kWidestColumn = 64;

}  // namespace

void Text::line(std::string_view text) { lines_.push_back(printable(text)); }

void Text::table(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(row[column].size(), kWidestColumn));
    }
  }
  for (const Row& row : rows) {
    std::string text;
    for (size_t column = 0; column < row.size(); ++column) {
      text += fmt::format("  {:<{}}", printable(row[column]), widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    line(text);
  }
}

void Text::table(std::vector<Row> rows, size_t limit) {
  const size_t hidden = rows.size() - std::min(rows.size(), limit);
  rows.resize(rows.size() - hidden);
  table(rows);
  if (hidden != 0) {
    line(fmt::format("  and {} more; the option `verbose` lists them", hidden));
  }
}

void Text::section(std::string_view title, const std::vector<Row>& rows, size_t limit) {
  if (!rows.empty()) {
    line(title);
    table(rows, limit);
  }
}

void Text::append(const Text& other, std::string_view indent) {
  for (const std::string& text : other.lines_) {
    lines_.push_back(std::string(indent) + text);
  }
}

std::string Text::str() const {
  std::string whole;
  for (const std::string& text : lines_) {
    whole.append(text).push_back('\n');
  }
  return whole;
}

void Report::warn(const std::vector<std::string>& more) {
  warnings.insert(warnings.end(), more.begin(), more.end());
}

void Report::append(const Report& other) {
  document.update(other.document);
  text.append(other.text);
  warn(other.warnings);
}

std::string serialize(const Json& document) {
  return document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

std::string_view code_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
      return "invalid_argument";
    case ErrorCode::NotFound:
      return "not_found";
    case ErrorCode::Io:
      return "io";
    case ErrorCode::InvalidInput:
      return "invalid_input";
    case ErrorCode::LimitExceeded:
      return "limit_exceeded";
    case ErrorCode::CheckFailed:
      return "check_failed";
    case ErrorCode::Unsupported:
      break;
  }
  return "unsupported";
}

}  // namespace graftwork::commands
