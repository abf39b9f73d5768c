#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"
#include "graftwork/base/error.h"
#include "graftwork/base/execution.h"

namespace graftwork::cli {

using Json = nlohmann::ordered_json;

/// What a command has to say, for people.
class Text {
 public:
  using Row = std::vector<std::string>;

  /// Control characters are escaped, so names from a model may be passed as they are.
  void line(std::string_view text = {});

  /// Indented rows with their columns lined up.
  void table(const std::vector<Row>& rows);

  /// The first `limit` rows, and a line that counts the others.
  void table(std::vector<Row> rows, size_t limit);

  /// A title and a table, or nothing if there are no rows.
  void section(std::string_view title, const std::vector<Row>& rows, size_t limit);

  const std::string& str() const { return text_; }

 private:
  std::string text_;
};

/// The options that every command has, and the standard streams as they direct.
class Console {
 public:
  std::vector<Argument> arguments();
  Argument threads_argument();

  bool is_verbose() const { return verbose_; }
  void use_json() { json_ = true; }

  /// How many rows of a long list a summary shows.
  size_t row_limit() const { return verbose_ ? SIZE_MAX : 8; }

  /// Draws a progress bar on a terminal once the work has taken a while.
  Execution execution();

  /// Prints either `document` or `text`. Warnings go into the one or after the other.
  void report(Json document, const Text& text, const std::vector<std::string>& warnings = {});

  void report_error(const Error& error);

  /// After a report: says why what it tells of is a failure, which the exit status then shows.
  void fail(std::string_view cause);
  bool has_failed() const { return has_failed_; }

 private:
  void draw_progress(const Progress& progress);
  void erase_progress();

  bool json_ = false;
  bool quiet_ = false;
  bool verbose_ = false;
  bool has_failed_ = false;
  uint64_t threads_ = 0;
  bool progress_is_drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace graftwork::cli
