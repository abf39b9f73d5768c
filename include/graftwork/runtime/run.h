#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/runtime/comparison.h"
#include "graftwork/runtime/inputs.h"
#include "graftwork/runtime/runner.h"

namespace graftwork {

struct RunOptions {
  RunnerOptions runner;
  InputOptions inputs;
  uint64_t warm_up = 0;  ///< Runs before the timed ones.

  /// Outputs to compare with, one sample for each run.
  std::vector<Sample> expected;
  Tolerances tolerances;

  /// The model that an engine was built from. Random inputs are then made to suit that.
  const Model* source = nullptr;
  bool compares_with_source = false;  ///< It runs too, and gives the expected outputs.

  /// Where to save them, if anywhere: as `save_inputs` does.
  std::filesystem::path inputs_path;
  std::filesystem::path outputs_path;
};

struct TensorStatistics {
  std::string name;
  DType dtype = DType::Undefined;
  Shape shape;
  Statistics values;  ///< The counts and extremes are over all runs, the rest of the first.
};

struct RunReport {
  RuntimeInfo runtime;
  std::vector<TensorStatistics> inputs;
  std::vector<TensorStatistics> outputs;
  Sample last_outputs;
  std::vector<double> seconds;  ///< Of each run.
  std::optional<Comparison> comparison;
  std::vector<std::string> warnings;

  double median_seconds() const;
};

RunReport run_model(const Model& model, const RunOptions& options = {});

}  // namespace graftwork
