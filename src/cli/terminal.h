#pragma once

#include "cli/console.h"
#include "cli/progress_bar.h"

namespace graftwork::cli {

/// The standard streams, as the options that every command has direct.
class Terminal final : public Console {
 public:
  Terminal();

  std::vector<Argument> arguments();
  void use_json() { json_ = true; }

  /// Prints either `document` or `text`. Warnings go into the one or after the other.
  void report(Json document, const Text& text, const std::vector<std::string>& warnings) override;
  void report_error(const Error& error);

  void fail(std::string_view cause) override;
  bool has_failed() const { return has_failed_; }

 private:
  void show_progress(const Progress& progress) override;
  void erase_progress();

  bool is_interactive_;
  bool json_ = false;
  bool quiet_ = false;
  bool has_failed_ = false;
  ProgressBar bar_;
  bool progress_is_drawn_ = false;
};

}  // namespace graftwork::cli
