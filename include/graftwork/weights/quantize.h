#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/jobs/run.h"
#include "graftwork/sparse/dense_view.h"

namespace graftwork {

struct QuantizeOptions {
  std::string scheme;                 ///< Such as "w4a16"; docs/quantizing.md lists them.
  std::optional<int64_t> group_size;  ///< -1 gives each row one scale.

  /// Patterns for modules, as `NamePattern` reads them. A target that matches no ordinary layer
  /// also takes the heads and towers that are spared by default.
  std::vector<std::string> targets;
  std::vector<std::string> ignore;

  Execution execution;
  TaskRunner run_tasks;  ///< To read a folder's shards on other machines.
};

struct QuantizeReport {
  struct Quantized {
    std::string name;
    uint64_t dense_bytes = 0;
    uint64_t stored_bytes = 0;

    /// The norm of the error over that of the weight. `add_errors` fills it in.
    std::optional<double> relative_error;
    std::string edit_key;
  };

  struct LeftDense {
    std::string name;
    std::string reason;
  };

  std::string scheme;
  std::vector<Quantized> quantized;
  std::vector<LeftDense> left_dense;  ///< The matrices alone.
  std::vector<std::string> warnings;
};

struct QuantizePlan {
  CheckpointPlan plan;
  QuantizeReport report;
};

/// Throws if they make no sense. `plan_quantize` starts with this.
void check_quantize_options(const QuantizeOptions& options);

/// Plans to round the Linear layers to the nearest, in compressed-tensors' formats. Only a scheme
/// with a global scale reads the weights now. A weight that is not finite fails the job as it runs.
QuantizePlan plan_quantize(const DenseView& input, const QuantizeOptions& options);

/// From the readings of the job that ran the plan. The worst weight then comes first.
void add_errors(const Readings& readings, QuantizeReport& report);

}  // namespace graftwork
