#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <string_view>

namespace graftwork {

struct Progress {
  std::string_view activity;
  uint64_t done = 0;
  uint64_t total = 0;        ///< 0 if it is not known.
  bool counts_bytes = true;  ///< If not, it counts steps.
};

/// How long work is run. No result depends on it.
struct Execution {
  /// 0 means one for each core that the process may use, up to 16.
  unsigned threads = 0;

  /// Called from the working threads, one call at a time. Throwing from it cancels the work.
  std::function<void(const Progress&)> on_progress;
};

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
