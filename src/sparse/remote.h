#pragma once

#include "graftwork/sparse/job.h"
#include "internal/sparse/shards.h"

// The steps of a job, with one task for each shard.
namespace graftwork::sparse {

/// As `profile_tensors`, for the dense tensors of these names.
std::vector<SparsityProfile> profile_elsewhere(const DenseView& input,
                                               const std::vector<std::string>& names,
                                               const TaskRunner& run_tasks);

/// As `write_shard`, for every shard.
std::vector<ShardResult> write_elsewhere(const DenseView& input, const CheckpointPlan& plan,
                                         const std::filesystem::path& folder,
                                         const TaskRunner& run_tasks);

}  // namespace graftwork::sparse
