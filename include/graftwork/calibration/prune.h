#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "graftwork/runtime/options.h"
#include "graftwork/weights/prune.h"

// Pruning to 2:4 by what each layer sees of sample inputs.
namespace graftwork {

enum class PruneMethod : uint8_t {
  Magnitude,
  Wanda,      ///< By magnitude times the norm of the input channel.
  SparseGpt,  ///< The weights that stay make up for those that go.
};

/// The arrays of an .npz file, or of each in a folder. They are kept in the temporary folder.
std::vector<Sample> load_calibration(const std::filesystem::path& path);

struct CalibrationOptions {
  PruneOptions selection;
  PruneMethod method = PruneMethod::SparseGpt;

  /// Each has an array for each input, with the samples along axis 0.
  std::vector<Sample> samples;
  uint64_t batch_size = 4;  ///< Unless the model fixes it.

  /// Leaves layers dense until no float output's relative error on `held_out` is above this.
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
  PruneReport weights;  ///< With each pruned layer's error.
  uint64_t samples = 0;
  uint64_t held_out_samples = 0;
  double sparse_share = 0;             ///< Of the model's multiply-adds.
  std::optional<double> output_error;  ///< On the held-out samples.
  double padding_share = 0;            ///< Of the samples' positions, by their masks.
};

/// Prunes the layers in order, each on inputs that come through those pruned before. It runs one
/// part of the model at a time, and keeps activations and new weights in the temporary folder.
/// The output head stays dense, unless a pattern in `include` matches nothing else.
/// If it throws, the model is as it was.
CalibrationReport prune_calibrated(Model& model, const CalibrationOptions& options);

}  // namespace graftwork
