#include "long_call.h"

#include <set>
#include <thread>

#include "callback.h"

namespace graftwork::python {
namespace {

/// The calls whose work is under way.
struct Registry {
  std::mutex mutex;
  std::condition_variable changed;
  std::set<LongCall*> calls;
  std::optional<std::thread::id> exiting_thread;
};

Registry& registry() {
  static auto* const all = new Registry();  // A daemon thread may outlive static objects.
  return *all;
}

void without_gil(const std::function<void()>& wait) {
  PyThreadState* const state = PyEval_SaveThread();
  wait();
  try {
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    wait_for_exit();
  }
}

}  // namespace

void LongCall::cancel() {
  const std::scoped_lock lock(mutex_);
  is_cancelled_ = true;
  changed_.notify_all();
}

void LongCall::cancel_all() {
  without_gil([] {
    Registry& all = registry();
    std::unique_lock lock(all.mutex);
    all.exiting_thread = std::this_thread::get_id();
    for (LongCall* const call : all.calls) {
      call->cancel();
    }
    all.changed.wait(lock, [&] { return all.calls.empty(); });
  });
}

void LongCall::run(const std::function<void()>& work) {
  Registry& all = registry();
  const auto is_too_late = [&] {
    return all.exiting_thread.value_or(std::this_thread::get_id()) != std::this_thread::get_id();
  };
  if (std::unique_lock lock(all.mutex); is_too_late()) {
    lock.unlock();
    without_gil(wait_for_exit);
  } else {
    all.calls.insert(this);
  }
  std::exception_ptr failure;
  std::thread worker([&] {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(all.mutex, mutex_);
    is_finished_ = true;
    all.calls.erase(this);
    all.changed.notify_all();
    changed_.notify_all();
  });
  std::exception_ptr raised;
  try {
    attend();
  } catch (const abi::__forced_unwind&) {
    wait_for_exit();
  } catch (const std::exception&) {
    raised = std::current_exception();
    cancel();
  }
  without_gil([&] { worker.join(); });
  if (is_cancelled_ && !raised) {
    without_gil(wait_for_exit);
  }
  if (raised || failure) {
    std::rethrow_exception(raised ? raised : failure);
  }
}

void LongCall::attend() {
  for (bool is_finished = false; !is_finished;) {
    const std::function<void()>* request = nullptr;
    without_gil([&] {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, std::chrono::milliseconds(20),
                        [&] { return is_finished_ || request_ != nullptr; });
      is_finished = is_finished_;
      request = is_cancelled_ ? nullptr : request_;
    });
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
    call_back(watcher_, activity, progress->done, progress->total, bar_.line_for(*progress));
  }
}

Execution LongCall::execution(unsigned threads) {
  return {threads, [this](const Progress& progress) { report(progress); }};
}

void LongCall::report(const Progress& progress) {
  std::unique_lock lock(mutex_);
  if (is_cancelled_) {
    throw Cancelled();
  }
  progress_ = progress;
  activity_ = progress.activity;
  lock.unlock();
  if (progress.done == progress.total) {
    call_python([] {});  // A file may be put in place next, so Python gets its say now.
  }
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
