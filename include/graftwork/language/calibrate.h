#pragma once

#include "graftwork/calibration/prune.h"
#include "graftwork/quantization/quantize_model.h"
#include "graftwork/weights/checkpoint.h"
#include "graftwork/weights/quantize.h"

// Calibration for the checkpoints of the families that `convert_decoder` knows. The samples have
// "input_ids". Memory follows one block, and the new weights are kept in the temporary folder.
namespace graftwork {

/// Throws unless it is such a checkpoint.
int64_t context_length_of(const Checkpoint& checkpoint);

struct CalibratedPrunePlan {
  CheckpointPlan plan;
  CalibratedPruneReport report;
};

/// The weights are those of `plan_prune`. An error budget is on the last hidden states.
CalibratedPrunePlan plan_calibrated_prune(const DenseView& input, const PruneOptions& selection,
                                          PruneMethod method, const CalibrationOptions& options);

/// The layers and the format are those of `plan_quantize`, for the schemes of integers and
/// fp8-dynamic. Each error is that of the layer's results.
QuantizePlan plan_calibrated_quantize(const DenseView& input, const QuantizeOptions& options,
                                      Rounding rounding, const CalibrationOptions& calibration);

/// Throws unless that scheme can be calibrated so.
void check_calibrated_scheme(const std::string& scheme, Rounding rounding);

}  // namespace graftwork
