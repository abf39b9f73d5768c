#pragma once

#include <condition_variable>
#include <mutex>

#include "bindings.h"
#include "internal/commands/progress_bar.h"

namespace graftwork::python {

/// Runs work on a thread of its own. The calling thread lets go of the GIL, and takes it now and
/// then to show progress and to handle signals, which only the main thread can do.
class LongCall {
 public:
  /// `watcher` is None, or is called with the activity, done, total and a line to show or None.
  explicit LongCall(nb::handle watcher = nb::none()) : watcher_(watcher) {}

  /// If Python raises meanwhile, the work is cancelled at its next report of progress, and that
  /// exception goes on once the work has cleaned up.
  void run(const std::function<void()>& work);

  /// At exit: ends the calls of daemon threads, before the library's tables are destroyed.
  static void cancel_all();

  // For the work's threads:
  Execution execution(unsigned threads = 0);
  void report(const Progress& progress);
  void call_python(const std::function<void()>& call);

 private:
  /// Not an `Error`, which a pass might take for a fault of the model and go on.
  struct Cancelled : std::exception {};

  void cancel();
  void attend();
  void show_progress();

  nb::handle watcher_;
  commands::ProgressBar bar_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_finished_ = false;
  bool is_cancelled_ = false;
  const std::function<void()>* request_ = nullptr;
  std::optional<Progress> progress_;
  std::string activity_;
};

}  // namespace graftwork::python
