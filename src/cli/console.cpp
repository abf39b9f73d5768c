#include "cli/console.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "internal/base/text.h"

namespace graftwork::cli {
namespace {

constexpr size_t kWidestColumn = 64;
constexpr uint64_t kMostThreads = 1024;

}  // namespace

void Text::line(std::string_view text) { text_ += printable(text) + "\n"; }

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
    line(fmt::format("  and {} more; --verbose lists them", hidden));
  }
}

void Text::section(std::string_view title, const std::vector<Row>& rows, size_t limit) {
  if (!rows.empty()) {
    line(title);
    table(rows, limit);
  }
}

Argument Console::threads_argument() {
  return {"--threads", "N", "Threads to use (default: one a core, up to 16)", &threads_};
}

Argument Console::verbose_argument() {
  return {"-v,--verbose", "", "List every tensor", &verbose_};
}

Execution Console::execution() {
  return {.threads = static_cast<unsigned>(std::min(threads_, kMostThreads)),
          .on_progress = [this](const Progress& progress) { show_progress(progress); }};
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

}  // namespace graftwork::cli
