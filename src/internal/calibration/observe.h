#pragma once

#include "internal/calibration/batches.h"
#include "internal/calibration/matrix.h"

// Statistics of a model's float tensors over the samples, gathered as each batch passes.
namespace graftwork::calibration {

enum class Channels : uint8_t { None, SecondAxis, LastAxis };

struct Watch {
  Value* value = nullptr;  ///< Of the main graph.
  Channels channels = Channels::None;
  bool wants_histogram = false;
  Floats multipliers;  ///< For `LastAxis`: each channel is multiplied first. Or none.
};

/// The values that start with the same 16 bits as a float32, so within 0.8% of each other.
struct Bin {
  float inner = 0;  ///< The edge that is nearer to 0.
  float outer = 0;
  double count = 0;

  float middle() const { return inner / 2 + outer / 2; }
};

/// Padding does not count. Ranges are widened to hold 0.
struct Observation {
  float low = 0;
  float high = 0;
  std::vector<Bin> histogram;  ///< From the lowest to the highest, without zeros or empty bins.
  uint64_t count = 0;

  Floats means;  ///< Of each channel.

  // Of each channel, for `LastAxis`:
  Floats lows;
  Floats highs;
  Floats mean_magnitudes;
  Floats mean_squares;

  /// From the first batch: some of its vectors along the last axis, or else its first sample.
  std::optional<Tensor> example;
};

/// Runs a sorted model in long stages. Throws, naming the value, if one is not finite.
std::vector<Observation> observe(const Model& model, std::span<const Batch> batches,
                                 const std::vector<Watch>& watches,
                                 const CalibrationOptions& options,
                                 std::vector<std::string>& warnings);

}  // namespace graftwork::calibration
