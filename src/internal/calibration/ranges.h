#pragma once

#include "graftwork/calibration/ranges.h"
#include "internal/calibration/observe.h"

namespace graftwork::calibration {

/// It holds 0.
struct Range {
  float low = 0;
  float high = 0;
};

/// For 8-bit integers, which are spread evenly around 0 if `is_symmetric`. Every method but
/// `MinMax` needs the histogram.
Range choose_range(RangeMethod method, const Observation& seen, bool is_symmetric);

}  // namespace graftwork::calibration
