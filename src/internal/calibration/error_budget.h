#pragma once

#include <functional>

#include "internal/calibration/outputs.h"

namespace graftwork::calibration {

/// The largest relative error of any output, outside the padding and where the expected values are
/// finite. It is infinite if a shape differs or such a value is not finite.
double output_error(const Outputs& expected, const Outputs& actual);

/// Throws unless some value is finite. Without one, any error would pass.
void require_finite_value(const Outputs& expected);

struct Budget {
  std::vector<bool> is_spared;
  double error = 0;
};

/// Chooses which of `count` layers to spare from a change, so that `error_with` them is within
/// `limit`. If sparing none will not do, it ranks them by their harm, finds by bisection how many
/// of the worst must be spared, and tries a few of those again. If nothing fits, all are spared.
Budget keep_within(double limit, size_t count,
                   const std::function<double(const std::vector<bool>&)>& error_with,
                   const std::function<std::vector<double>()>& measure_harm,
                   const Execution& execution);

}  // namespace graftwork::calibration
