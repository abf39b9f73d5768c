#include "cli/crash_report.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "internal/base/foreign_call.h"

namespace graftwork::cli {
namespace {

constexpr unsigned kSecondsToReport = 5;

Terminal* crash_terminal = nullptr;

void on_crash(int number) {
  const ForeignCall* const call = ForeignCall::current();
  if (call == nullptr) {
    static_cast<void>(std::raise(number));
    return;
  }
  ::alarm(kSecondsToReport);  // The report allocates, and the crash may have locked the heap.
  const std::string cause =
      std::string(call->library()) + " crashed on this model, which is probably invalid";
  crash_terminal->print_error(Error(ErrorCode::InvalidInput, cause, {}, call->subject()));
  std::_Exit(1);
}

}  // namespace

void report_foreign_crashes(Terminal& terminal) {
  crash_terminal = &terminal;
  struct sigaction action = {};
  action.sa_handler = on_crash;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_NODEFER);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT}) {
    ::sigaction(number, &action, nullptr);
  }
}

}  // namespace graftwork::cli
