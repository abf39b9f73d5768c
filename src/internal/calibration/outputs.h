#pragma once

#include "graftwork/runtime/runner.h"
#include "internal/calibration/batches.h"

namespace graftwork::calibration {

/// For each of some outputs, its tensor in each batch.
using Outputs = std::vector<std::vector<Activation>>;

/// The outputs that depend on the inputs and are float tensors.
std::vector<Value*> measurable_outputs(const Model& model, const Inference& facts);

/// Runs a sorted model with only part of its weights in memory at a time. The names must differ.
/// With `marks_padding`, the results serve as the expected ones of `output_error`.
Outputs run_in_stages(const Model& model, const std::vector<std::string>& outputs,
                      std::span<const Batch> batches, bool marks_padding,
                      const RunnerOptions& options);

}  // namespace graftwork::calibration
