#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>

namespace graftwork {

/// Tasks that are done once, by whichever threads need their result.
class SharedWork {
 public:
  /// Takes tasks until none is left, and waits for those that others have taken. Every caller
  /// gives the same tasks, and gets the first exception that any of them threw.
  void join(uint64_t count, const std::function<void(uint64_t)>& task) {
    std::unique_lock lock(mutex_);
    while (started_ < count && !failure_) {
      const uint64_t index = started_++;
      std::exception_ptr failure;
      lock.unlock();
      try {
        task(index);
      } catch (...) {
        failure = std::current_exception();
      }
      lock.lock();
      failure_ = failure_ ? failure_ : failure;
      ++finished_;
    }
    has_finished_.notify_all();
    has_finished_.wait(lock, [&] { return finished_ == started_; });
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_finished_;
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  std::exception_ptr failure_;
};

}  // namespace graftwork
