#pragma once

#include <memory>
#include <mutex>

#include "internal/base/helper_process.h"
#include "internal/runtime/session.h"

namespace graftwork {

/// A `Session` in a process of its own. A crash of the runtime is an `Error`, and the next run
/// starts another process.
class SessionProcess {
 public:
  SessionProcess(SessionModel model, RuntimeOptions options, bool optimize);

  const RuntimeInfo& runtime() const { return runtime_; }

  /// Runs take turns.
  RunResult run(const Sample& inputs, std::optional<double> timeout_seconds = std::nullopt);

 private:
  std::unique_ptr<HelperProcess> start();

  SessionModel model_;
  RuntimeOptions options_;
  bool optimize_;
  RuntimeInfo runtime_;
  std::mutex mutex_;
  std::unique_ptr<HelperProcess> worker_;
  bool is_out_of_step_ =
      false;  ///< The worker is still running, or waits for the rest of a sample.
};

bool is_a_crash(const Error& error);

}  // namespace graftwork
