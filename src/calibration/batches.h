#pragma once

#include <map>

#include "calibration/padding.h"
#include "graftwork/calibration/calibration.h"

namespace graftwork::calibration {

struct Batch {
  std::map<std::string, Activation> inputs;
  uint64_t samples = 0;
  uint64_t masked_positions = 0;  ///< All that the masks speak of,
  uint64_t padded_positions = 0;  ///< and the padding among them.
};

/// Checks the arrays against the model's inputs, and cuts them up. Errors name the input.
std::vector<Batch> make_batches(const Model& model, const std::vector<Sample>& sets,
                                const CalibrationOptions& options,
                                std::vector<std::string>& warnings);

}  // namespace graftwork::calibration
