#include "cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "graftwork/base/text.h"

namespace graftwork::cli {
namespace {

using namespace std::chrono_literals;

constexpr size_t kWidestColumn = 64;
constexpr size_t kBarWidth = 30;
constexpr uint64_t kMostThreads = 1024;

bool write_to(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

/// ASCII only, so that no name in it can drive a terminal. Invalid UTF-8 becomes U+FFFD.
std::string serialize(const Json& document) {
  return document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

std::string_view name_of(ErrorCode code) {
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

std::vector<Argument> Console::arguments() {
  return {{"--json", "", "Print one JSON document instead of text", &json_},
          {"-q,--quiet,--silent", "", "Print nothing but errors", &quiet_},
          {"-v,--verbose", "", "List every tensor", &verbose_}};
}

Argument Console::threads_argument() {
  return {"--threads", "N", "Threads to use (default: one a core, up to 16)", &threads_};
}

Execution Console::execution() {
  Execution execution = {.threads = static_cast<unsigned>(std::min(threads_, kMostThreads))};
  if (!quiet_ && ::isatty(STDERR_FILENO) != 0) {
    next_draw_ = std::chrono::steady_clock::now() + 300ms;
    execution.on_progress = [this](const Progress& progress) { draw_progress(progress); };
  }
  return execution;
}

void Console::draw_progress(const Progress& progress) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_ || progress.total_bytes == 0) {
    return;
  }
  next_draw_ = now + 100ms;
  const std::string bar(kBarWidth * progress.done_bytes / progress.total_bytes, '#');
  progress_is_drawn_ = write_to(
      stderr, fmt::format("\r{} [{:<{}}] {} of {}\x1b[K", progress.activity, bar, kBarWidth,
                          format_bytes(progress.done_bytes), format_bytes(progress.total_bytes)));
}

void Console::erase_progress() {
  if (std::exchange(progress_is_drawn_, false)) {
    write_to(stderr, "\r\x1b[K");
  }
}

void Console::report(Json document, const Text& text, const std::vector<std::string>& warnings) {
  erase_progress();
  if (quiet_ && !json_) {
    return;
  }
  document["warnings"] = warnings;
  if (!write_to(stdout, json_ ? serialize(document) : text.str())) {
    throw Error::from_errno(errno, "write the report", "standard output");
  }
  for (const std::string& warning : json_ ? std::vector<std::string>() : warnings) {
    write_to(stderr, "warning: " + printable(warning) + "\n");
  }
}

void Console::fail(std::string_view cause) {
  has_failed_ = true;
  write_to(stderr, fmt::format("error: {}\n", printable(cause)));
}

void Console::report_error(const Error& error) {
  erase_progress();
  write_to(stderr, fmt::format("error: {}\n", error.what()));
  if (json_) {
    const Json details = {{"code", name_of(error.code())},
                          {"message", error.what()},
                          {"file", error.file().string()},
                          {"subject", error.subject()}};
    write_to(stdout, serialize({{"error", details}}));
  }
}

}  // namespace graftwork::cli
