#pragma once

#include "commands/data_loader_settings.h"
#include "commands/text_settings.h"
#include "graftwork/calibration/calibration.h"
#include "graftwork/weights/prune.h"
#include "internal/commands/step.h"

namespace graftwork::commands {

/// The options of a step that runs samples.
class CalibrationSettings {
 public:
  Options options(std::string max_error_help);

  bool has_samples() const { return !samples_.empty() || loader_.is_given(); }
  bool holds_out() const { return !held_out_.empty(); }
  bool has_budget() const { return options_.max_error.has_value(); }

  /// Whether any option is given that is of use only with samples.
  bool has_details() const;

  /// Whether the two take the same samples in the same way.
  bool has_samples_of(const CalibrationSettings& other) const;

  /// Text is left to `add_text`.
  CalibrationOptions load(const StepContext& context) const;

  /// Tokenizes the text files for that checkpoint.
  void add_text(const Checkpoint& checkpoint, const Context& context,
                CalibrationOptions& options) const;

 private:
  CalibrationOptions options_;
  Samples samples_;
  DataLoaderSettings loader_;
  TextSettings cutting_;
  Samples held_out_;
  std::optional<uint64_t> batch_size_;
};

/// Adds the samples' counts and the error. `change` is what the layers became, such as "sparse".
void report_calibration(const CalibrationReport& result, const std::string& change, Report& report);

/// A step whose sweep over the weights can prune them too.
class SweepingStep : public Step {
 public:
  /// Returns whether it will. Both steps have been prepared.
  virtual bool takes_over(const PruneOptions& selection, const CalibrationSettings& samples) = 0;
};

/// With `lists_all`, the text has each pruned weight.
Report report_pruning(const PruneReport& result, bool lists_all, const Context& context);

}  // namespace graftwork::commands
