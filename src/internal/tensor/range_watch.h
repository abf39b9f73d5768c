#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "graftwork/base/execution.h"
#include "graftwork/tensor/tensor.h"

namespace graftwork {

/// Finds out whether a float32 tensor's finite elements are within a limit, as a by-product of the
/// reads of its cast. Any thread may call `note`.
class RangeWatch {
 public:
  RangeWatch(Tensor tensor, float limit) : tensor_(std::move(tensor)), limit_(limit) {}

  /// The elements from `first` on, in any one numbering of them.
  void note(uint64_t first, uint64_t count, ConstBytes elements);

  /// Reads the tensor only if some of it has not been noted.
  bool is_within_limit(const Execution& execution);

 private:
  Tensor tensor_;
  float limit_;
  std::atomic<bool> is_exceeded_ = false;
  std::mutex mutex_;
  std::map<uint64_t, uint64_t> noted_;  ///< The end of each run of elements, by its start.
};

/// As `cast_tensor`, for the tensor that `watch` was made for.
Tensor cast_watched(const Tensor& tensor, DType dtype, const std::shared_ptr<RangeWatch>& watch);

}  // namespace graftwork
