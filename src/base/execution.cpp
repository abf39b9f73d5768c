#include "graftwork/base/execution.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>
#include "internal/base/parallel.h"
#include "internal/base/system.h"

namespace graftwork {
namespace {

// Writes to one file take turns in the kernel, so more threads add buffers and no speed.
constexpr unsigned kMostDefaultThreads = 16;

}  // namespace

unsigned runtime_thread_count(unsigned asked) {
  static const std::optional<unsigned> quota = os::cpu_quota();
  return asked == 0 && quota && *quota < os::allowed_cores() ? *quota : asked;
}

unsigned thread_count(const Execution& execution) {
  if (execution.threads != 0) {
    return execution.threads;
  }
  const unsigned quota = runtime_thread_count(0);
  return std::clamp(quota != 0 ? quota : os::allowed_cores(), 1U, kMostDefaultThreads);
}

void parallel_for(uint64_t count, const Execution& execution,
                  const std::function<void(uint64_t)>& task) {
  std::atomic<uint64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (uint64_t index = next++; index < count && !failed; index = next++) {
        task(index);
      }
    } catch (...) {
      if (!failed.exchange(true)) {
        failure = std::current_exception();
      }
    }
  };

  const unsigned wanted = count > 1 ? thread_count(execution) : 1;
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < std::min<uint64_t>(wanted, count)) {
    try {
      helpers.emplace_back(work);
    } catch (const std::system_error&) {
      break;  // The system allows no more threads; those that started do the work.
    }
  }
  work();
  helpers.clear();
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void parallel_for_each_part(std::span<const uint64_t> part_counts, const Execution& execution,
                            const std::function<void(size_t, uint64_t)>& task) {
  std::vector<uint64_t> starts = {0};
  for (const uint64_t count : part_counts) {
    starts.push_back(starts.back() + count);
  }
  parallel_for(starts.back(), execution, [&](uint64_t number) {
    const auto start = std::ranges::upper_bound(starts, number) - 1;
    task(static_cast<size_t>(start - starts.begin()), number - *start);
  });
}

ProgressMeter::ProgressMeter(const Execution& execution, std::string_view activity,
                             uint64_t total_bytes)
    : execution_(&execution), progress_{.activity = activity, .total = total_bytes} {}

void ProgressMeter::advance(uint64_t bytes) {
  if (execution_->on_progress) {
    const std::scoped_lock lock(mutex_);
    progress_.done += bytes;
    execution_->on_progress(progress_);
  }
}

}  // namespace graftwork
