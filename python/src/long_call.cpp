#include "long_call.h"

#include <thread>

namespace graftwork::python {

void LongCall::run(const std::function<void()>& work) {
  std::exception_ptr failure;
  std::thread worker([&] {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    is_finished_ = true;
    changed_.notify_all();
  });
  std::exception_ptr raised;
  try {
    attend();
  } catch (const std::exception&) {
    raised = std::current_exception();
    const std::scoped_lock lock(mutex_);
    is_cancelled_ = true;
    changed_.notify_all();
  }
  {
    const nb::gil_scoped_release released;
    worker.join();
  }
  if (raised || failure) {
    std::rethrow_exception(raised ? raised : failure);
  }
}

void LongCall::attend() {
  for (bool is_finished = false; !is_finished;) {
    const std::function<void()>* request = nullptr;
    {
      const nb::gil_scoped_release released;
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, std::chrono::milliseconds(20),
                        [&] { return is_finished_ || request_ != nullptr; });
      is_finished = is_finished_;
      request = request_;
    }
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    show_progress();
    if (request != nullptr) {
      (*request)();
      const std::scoped_lock lock(mutex_);
      request_ = nullptr;
      changed_.notify_all();
    }
  }
}

void LongCall::show_progress() {
  std::unique_lock lock(mutex_);
  std::optional<Progress> progress = std::exchange(progress_, std::nullopt);
  const std::string activity = activity_;
  lock.unlock();
  if (progress && !watcher_.is_none()) {
    progress->activity = activity;
    watcher_(activity, progress->done, progress->total, bar_.line_for(*progress));
  }
}

Execution LongCall::execution(unsigned threads) {
  return {threads, [this](const Progress& progress) { report(progress); }};
}

void LongCall::report(const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  if (is_cancelled_) {
    throw Cancelled();
  }
  progress_ = progress;
  activity_ = progress.activity;
}

void LongCall::call_python(const std::function<void()>& call) {
  std::unique_lock lock(mutex_);
  request_ = &call;
  changed_.notify_all();
  changed_.wait(lock, [&] { return request_ == nullptr || is_cancelled_; });
  if (is_cancelled_) {
    throw Cancelled();
  }
}

}  // namespace graftwork::python
