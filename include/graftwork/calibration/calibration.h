#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "graftwork/runtime/options.h"

// What all methods share that change weights by what each layer sees of sample inputs.
namespace graftwork {

/// The arrays of an .npz file, or of each in a folder. They are kept in the temporary folder.
std::vector<Sample> load_calibration(const std::filesystem::path& path);

struct CalibrationOptions {
  /// Each has an array for each input, with the samples along axis 0.
  std::vector<Sample> samples;
  uint64_t batch_size = 4;  ///< Unless the model fixes it.

  /// Leaves layers unchanged until no float output's relative error on `held_out` is above this.
  std::optional<double> max_error;

  /// With `max_error` and none of these, the last fifth of `samples` is held out.
  std::vector<Sample> held_out;

  RuntimeOptions runtime;
  Execution execution;

  /// Patterns for the arrays that are 0 at padding, which is then ignored. They need not be inputs
  /// of the model. With none, `attention_mask` and its kin are taken.
  std::vector<std::string> padding_masks;
  bool keeps_padding = false;
};

struct CalibrationReport {
  uint64_t samples = 0;
  uint64_t held_out_samples = 0;
  double solved_share = 0;             ///< Of the multiply-adds: those in layers that changed.
  std::optional<double> output_error;  ///< On the held-out samples.
  double padding_share = 0;            ///< Of the samples' positions, by their masks.
};

}  // namespace graftwork
