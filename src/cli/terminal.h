#pragma once

#include "internal/commands/progress_bar.h"
#include "internal/commands/report.h"

namespace graftwork::cli {

/// The standard streams.
class Terminal {
 public:
  bool prints_json = false;
  bool is_quiet = false;

  Terminal();

  void show_progress(const Progress& progress);

  /// Prints either its document or its text. Warnings go into the one or after the other.
  void print(commands::Report report);

  /// After a report: says why what it tells of is a failure.
  static void print_failure(std::string_view cause);

  void print_error(const Error& error);

 private:
  void erase_progress();

  bool is_interactive_;
  commands::ProgressBar bar_;
  bool progress_is_drawn_ = false;
};

}  // namespace graftwork::cli
