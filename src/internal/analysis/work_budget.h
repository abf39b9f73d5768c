#pragma once

#include <cstdint>

#include "graftwork/graph/model.h"

namespace graftwork::analysis {

/// The bytes of one node's operands and results, which the runtime holds at once.
inline constexpr uint64_t kLargestEvaluation = uint64_t{128} << 20;

/// The bytes of all the model's dense constants.
double count_constant_bytes(const Model& model);

/// Keeps the bytes that evaluation reads and stores in proportion to the model. Without it, n nodes
/// that each touch one table of n rows would take quadratic time and temporary space.
class WorkBudget {
 public:
  /// Allows small steps only.
  WorkBudget() = default;
  explicit WorkBudget(const Model& model);

  /// Whether the step may be taken. A small one always may.
  bool spend(double bytes);

 private:
  const Model* uncounted_ = nullptr;  ///< Its share is added when the rest has been spent.
  double left_ = 0;
};

}  // namespace graftwork::analysis
