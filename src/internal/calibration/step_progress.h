#pragma once

#include <algorithm>
#include <cmath>

#include "graftwork/base/execution.h"

namespace graftwork::calibration {

/// Reports progress in any unit of work. The execution must outlive it.
class StepProgress {
 public:
  StepProgress(const Execution& execution, const char* activity, double total)
      : execution_(&execution), activity_(activity), total_(total) {}

  void advance(double amount) {
    constexpr uint64_t kSteps = 10000;
    done_ = std::min(done_ + amount, total_);
    if (execution_->on_progress) {
      const double share = total_ > 0 ? done_ / total_ : 1;
      execution_->on_progress({activity_, static_cast<uint64_t>(std::lround(share * kSteps)),
                               kSteps,
                               /*counts_bytes=*/false});
    }
  }

 private:
  const Execution* execution_;
  const char* activity_;
  double total_;
  double done_ = 0;
};

}  // namespace graftwork::calibration
