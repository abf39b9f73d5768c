#pragma once

#include <map>

#include "graftwork/tensor/tensor.h"
#include "surgery/casting/range.h"

namespace graftwork::casting {

/// A constant with more elements is taken for a trained weight.
inline constexpr uint64_t kLargestFormulaConstant = 4096;

/// Measures constants. A float32 weight is read once, by a vector kernel, however often it is asked
/// for; only one that comes near the ends of float16's range is read again.
class ConstantRanges {
 public:
  explicit ConstantRanges(const Execution& execution) : execution_(&execution) {}

  /// An ordinary weight, or a stripped tensor, gets an estimate.
  Range of(const Tensor& tensor);

 private:
  Range measure(const Tensor& tensor) const;
  bool is_ordinary_weight(const Tensor& tensor) const;

  const Execution* execution_;
  std::map<SourcePtr, Range> weights_;
};

}  // namespace graftwork::casting
