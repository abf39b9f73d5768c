#pragma once

#include <mutex>
#include <span>

#include "graftwork/base/execution.h"

namespace graftwork {

/// For a runtime, which takes 0 for all cores and knows nothing of a container's quota.
unsigned runtime_thread_count(unsigned asked);

unsigned thread_count(const Execution& execution);

/// Calls `task(0)` to `task(count - 1)`, starting them in that order, on the calling thread and
/// its helpers. The first exception stops tasks from starting and is rethrown.
void parallel_for(uint64_t count, const Execution& execution,
                  const std::function<void(uint64_t)>& task);

/// `parallel_for` over the parts of several items, calling `task(item, part)`.
void parallel_for_each_part(std::span<const uint64_t> part_counts, const Execution& execution,
                            const std::function<void(size_t, uint64_t)>& task);

/// Adds up the bytes that several threads have handled and reports them.
class ProgressMeter {
 public:
  /// `execution` and `activity` must outlive the meter.
  ProgressMeter(const Execution& execution, std::string_view activity, uint64_t total_bytes);

  void advance(uint64_t bytes);

 private:
  const Execution* execution_;
  Progress progress_;
  std::mutex mutex_;
};

}  // namespace graftwork
