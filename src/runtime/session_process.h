#pragma once

#include <memory>
#include <mutex>

#include "internal/base/child_process.h"
#include "internal/runtime/session_protocol.h"

namespace graftwork {

/// A `Session` in a process of its own. A crash of the runtime is an `Error`, and the next run
/// starts another process.
class SessionProcess {
 public:
  SessionProcess(SessionModel model, RuntimeOptions options, bool optimize);

  const RuntimeInfo& runtime() const { return runtime_; }

  /// Runs take turns.
  RunResult run(const Sample& inputs);

 private:
  std::unique_ptr<ChildProcess> start();

  SessionModel model_;
  RuntimeOptions options_;
  bool optimize_;
  RuntimeInfo runtime_;
  std::mutex mutex_;
  std::unique_ptr<ChildProcess> worker_;
};

bool is_a_crash(const Error& error);

}  // namespace graftwork
