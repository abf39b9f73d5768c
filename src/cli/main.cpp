#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "cli/crash_report.h"
#include "cli/parser.h"
#include "cli/terminal.h"
#include "internal/base/system.h"

namespace graftwork::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

int run(std::vector<std::string> words) {
  Terminal terminal;
  report_foreign_crashes(terminal);
  try {
    const auto [command, settings] = parse_command_line(std::move(words), terminal);
    if (command == nullptr) {
      return 0;
    }
    const auto show = [&](const Progress& progress) { terminal.show_progress(progress); };
    commands::Outcome outcome = commands::run_command(*command, settings, {.on_progress = show});
    terminal.print(std::move(outcome.report));
    if (outcome.failure.empty()) {
      return 0;
    }
    Terminal::print_failure(outcome.failure);
  } catch (const Error& error) {
    terminal.print_error(error);
    return error.code() == ErrorCode::InvalidArgument ? kWrongUsage : kFailed;
  } catch (const std::bad_alloc&) {
    terminal.print_error(Error(ErrorCode::LimitExceeded, "out of memory"));
  } catch (const std::exception& error) {
    terminal.print_error(Error(ErrorCode::Io, error.what()));
  }
  return kFailed;
}

}  // namespace
}  // namespace graftwork::cli

int main(int argc, char** argv) try {
  // Past the file size limit, a write should fail with a message and not kill the process.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  // Loading ONNX Runtime sets this too, but by then other threads may be reading the variables.
  ::setenv("ORT_DISABLE_TELEMETRY", "1", /*replace=*/0);
  graftwork::os::tune_heap_for_graphs();
  const int status = graftwork::cli::run({argv + 1, argv + argc});

  // Taking libonnx's table of operators apart would add a sixth to a short run.
  static_cast<void>(std::fflush(nullptr));
  std::quick_exit(status);
} catch (...) {
  // Even reporting an error failed.
  return graftwork::cli::kFailed;
}
