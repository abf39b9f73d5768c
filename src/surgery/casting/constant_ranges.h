#pragma once

#include <map>

#include "graftwork/surgery/cast.h"
#include "internal/tensor/range_watch.h"
#include "surgery/casting/range.h"

namespace graftwork::casting {

/// A constant with more elements is taken for a trained weight.
inline constexpr uint64_t kLargestFormulaConstant = 4096;

/// Measures constants. A float32 weight is read once, by a vector kernel, however often it is asked
/// for; only one that comes near the ends of float16's range is read again.
class ConstantRanges {
 public:
  explicit ConstantRanges(const CastOptions& options) : options_(&options) {}

  /// An ordinary weight, or a stripped tensor, gets an estimate.
  Range of(const Tensor& tensor);

  /// Reading the result checks the guess that `of` has made about the tensor, if any.
  Tensor cast(const Tensor& tensor, DType dtype) const;

 private:
  Range measure(const Tensor& tensor) const;
  bool is_ordinary_weight(const Tensor& tensor);

  const CastOptions* options_;
  std::map<SourcePtr, std::shared_ptr<RangeWatch>> watches_;
  std::map<SourcePtr, Range> weights_;
};

}  // namespace graftwork::casting
