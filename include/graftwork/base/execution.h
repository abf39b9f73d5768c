#pragma once

#include <cstdint>
#include <functional>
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

}  // namespace graftwork
