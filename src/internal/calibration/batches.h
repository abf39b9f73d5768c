#pragma once

#include <map>

#include "graftwork/calibration/calibration.h"
#include "graftwork/formats/onnx/inference.h"
#include "internal/calibration/padding.h"

namespace graftwork::calibration {

struct Batch {
  std::map<std::string, Activation> inputs;
  uint64_t samples = 0;
  uint64_t masked_positions = 0;  ///< All that the masks speak of,
  uint64_t padded_positions = 0;  ///< and the padding among them.
  std::vector<Tensor> masks;
};

struct Batches {
  std::vector<Batch> calibrating;
  std::vector<Batch> held_out;

  /// With the counts of the samples and the share of padding.
  CalibrationReport report() const;
};

/// Checks the options, and the arrays against the model's inputs, and cuts those up. Errors name
/// the input. With `holds_out` and no samples for that, the last fifth is taken.
Batches make_batches(const Model& model, const CalibrationOptions& options, bool holds_out,
                     std::vector<std::string>& warnings);

/// Throws, naming the input, on NaN or infinity.
void require_finite(const std::string& input, const Tensor& given);

/// Shapes and types at the sizes of the batch. The model is left as it was.
std::unique_ptr<Inference> infer_at(const Batch& batch, const Model& model);

}  // namespace graftwork::calibration
