#pragma once

#include "internal/calibration/observe.h"
#include "quantization/recipe.h"

namespace graftwork::quantization {

using calibration::Channels;
using calibration::Observation;

/// What the samples show of some of a model's values.
class Observations {
 public:
  /// Asks for a value. `width` is the size of its last axis, for `Channels::LastAxis`.
  void watch(const Value* value, Channels channels, bool wants_histogram, int64_t width = 1,
             Floats multipliers = {});
  void watch_input(const Weight& weight, const Weight::Use& use, bool wants_histogram);

  /// Runs the model, if anything has been asked for.
  void gather(const Model& model, std::span<const calibration::Batch> batches,
              const CalibrationOptions& options, std::vector<std::string>& warnings);

  /// Null if it was not asked for in any way.
  const Observation* of(const Value* value) const;
  const Observation* of(const Value* value, Channels channels) const;
  const Observation* of_input(const Weight& weight, const Weight::Use& use) const;

 private:
  struct Entry {
    const Value* value;
    calibration::Watch watch;
    int64_t width;
  };

  std::map<std::pair<const Value*, Channels>, size_t> places_;
  std::vector<Entry> entries_;
  std::vector<Observation> observations_;
};

}  // namespace graftwork::quantization
