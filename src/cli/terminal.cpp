#include "cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "cli/spelling.h"
#include "internal/base/text.h"

namespace graftwork::cli {
namespace {

bool write_to(std::FILE* stream, std::string_view neutral) {
  const std::string text = with_flags(std::string(neutral));
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace

Terminal::Terminal() : is_interactive_(::isatty(STDERR_FILENO) != 0) {}

std::vector<Argument> Terminal::arguments() {
  return {{"--json", "", "Print one JSON document instead of text", &json_},
          {"-q,--quiet,--silent", "", "Print nothing but errors", &quiet_},
          verbose_argument()};
}

void Terminal::show_progress(const Progress& progress) {
  if (quiet_ || !is_interactive_) {
    return;
  }
  if (const std::optional<std::string> line = bar_.line_for(progress)) {
    progress_is_drawn_ = write_to(stderr, "\r" + *line + "\x1b[K");
  }
}

void Terminal::erase_progress() {
  if (std::exchange(progress_is_drawn_, false)) {
    write_to(stderr, "\r\x1b[K");
  }
}

void Terminal::report(Json document, const Text& text, const std::vector<std::string>& warnings) {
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

void Terminal::fail(std::string_view cause) {
  has_failed_ = true;
  write_to(stderr, fmt::format("error: {}\n", printable(cause)));
}

void Terminal::report_error(const Error& error) {
  erase_progress();
  write_to(stderr, fmt::format("error: {}\n", error.what()));
  if (json_) {
    const Json details = {{"code", code_name(error.code())},
                          {"message", error.what()},
                          {"file", error.file().string()},
                          {"subject", error.subject()}};
    write_to(stdout, serialize({{"error", details}}));
  }
}

}  // namespace graftwork::cli
