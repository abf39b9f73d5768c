#include "cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "internal/base/text.h"

namespace graftwork::cli {
namespace {

bool write_to(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace

Terminal::Terminal() : is_interactive_(::isatty(STDERR_FILENO) != 0) {}

void Terminal::show_progress(const Progress& progress) {
  if (is_quiet || !is_interactive_) {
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

void Terminal::print(commands::Report report) {
  auto& [document, text, warnings] = report;
  erase_progress();
  if (is_quiet && !prints_json) {
    return;
  }
  document["warnings"] = warnings;
  if (!write_to(stdout, prints_json ? commands::serialize(document) : text.str())) {
    throw Error::from_errno(errno, "write the report", "standard output");
  }
  for (const std::string& warning : prints_json ? std::vector<std::string>() : warnings) {
    write_to(stderr, "warning: " + printable(warning) + "\n");
  }
}

void Terminal::print_failure(std::string_view cause) {
  write_to(stderr, fmt::format("error: {}\n", printable(cause)));
}

void Terminal::print_error(const Error& error) {
  erase_progress();
  write_to(stderr, fmt::format("error: {}\n", error.what()));
  if (prints_json) {
    const commands::Json details = {{"code", commands::code_name(error.code())},
                                    {"message", error.what()},
                                    {"file", error.file().string()},
                                    {"subject", error.subject()}};
    write_to(stdout, commands::serialize({{"error", details}}));
  }
}

}  // namespace graftwork::cli
