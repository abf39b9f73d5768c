#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "graftwork/base/execution.h"

namespace graftwork::commands {

/// Turns progress into lines, at a pace for the eye and only once the work has taken a while.
class ProgressBar {
 public:
  /// "writing [####    ] 1.0 GiB of 2.0 GiB, 3 s left", or nothing if it is too soon for another.
  std::optional<std::string> line_for(const Progress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  std::string time_left(const Progress& progress, Clock::time_point now) const;

  Clock::time_point next_line_ = Clock::now() + std::chrono::milliseconds(300);
  std::string activity_;
  Clock::time_point activity_start_;
  uint64_t done_at_start_ = 0;
};

}  // namespace graftwork::commands
