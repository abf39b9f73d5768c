#pragma once

#include "graftwork/sparse/job.h"
#include "internal/base/output_folder.h"

namespace graftwork {

struct ShardResult {
  std::string shard;
  std::vector<std::string> tensor_names;
  uint64_t tensor_bytes = 0;
  uint64_t file_bytes = 0;  ///< 0 if no tensor was left for it, and it was not written.
};

/// Writes shard number `shard` into `folder`, whole or not at all.
ShardResult write_shard(const DenseView& input, const CheckpointPlan& plan, size_t shard,
                        const std::filesystem::path& folder, const Execution& execution = {});

/// Once each shard is in `output.staging()`: adds the index, the config and the other files, and
/// puts the folder in place.
CheckpointOutput commit_checkpoint(const DenseView& input, const CheckpointPlan& plan,
                                   const std::vector<ShardResult>& results, OutputFolder& output,
                                   const Execution& execution = {});

}  // namespace graftwork
