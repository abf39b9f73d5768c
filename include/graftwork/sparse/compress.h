#pragma once

#include <string>
#include <vector>

#include "graftwork/jobs/run.h"
#include "graftwork/sparse/dense_view.h"

namespace graftwork {

inline constexpr std::string_view kAutoFormat = "auto";

struct CompressOptions {
  std::string format = std::string(kAutoFormat);  ///< Or "dense", or a `SparseFormat`'s name.

  /// Patterns for module names, as `NamePattern` reads them. Each target must fit the format. With
  /// none, the `.weight` matrices that fit it and get smaller are taken.
  std::vector<std::string> targets;
  std::vector<std::string> ignore;

  Execution execution;
  TaskRunner run_tasks;  ///< To read a folder's shards on other machines.
};

struct CompressReport {
  struct LeftDense {
    std::string name;
    std::string reason;
  };

  std::string format;
  std::vector<CompressedTensor> compressed;
  std::vector<LeftDense> left_dense;
  std::vector<std::string> warnings;
};

struct CompressPlan {
  CheckpointPlan plan;
  CompressReport report;
};

/// Counts the zeros of each candidate, and settles the format and the tensors. It never prunes.
/// What the job has just pruned is not read if the format is given as 2:4 and there is no config.
CompressPlan plan_compress(const DenseView& input, const CompressOptions& options = {});

/// For `JobOptions::check`. Throws unless the checkpoint at `written` decodes to the values that
/// the job's tensors had before they were encoded.
void verify_written(const CheckpointJob& job, const std::filesystem::path& written,
                    const Execution& execution = {});

struct CompressedTensors {
  TensorMap tensors;  ///< Lazy views of the dense ones.
  CompressReport report;
};

CompressedTensors compress_tensors(const TensorMap& dense, const CompressOptions& options = {});

}  // namespace graftwork
