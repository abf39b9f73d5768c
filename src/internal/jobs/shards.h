#pragma once

#include "graftwork/jobs/run.h"
#include "internal/base/output_folder.h"

// The steps of `run_job`: one for each shard, which are independent, and the commit.
namespace graftwork {

/// Writes shard number `shard` as `path`, whole or not at all. Returns its size, or 0 if no tensor
/// is left for it and the index can do without it. `options.check` gets the file.
uint64_t write_shard(const CheckpointJob& job, size_t shard, const std::filesystem::path& path,
                     const JobOptions& options = {});

/// As `write_shard`, for every shard, with one task each.
std::vector<uint64_t> write_shards_remotely(const CheckpointJob& job,
                                            const std::filesystem::path& folder,
                                            const TaskRunner& run_tasks);

/// Throws unless the job's folder can be committed as `target`.
void require_usable_target(const CheckpointJob& job, const std::filesystem::path& target);

/// Once each shard is in `output.staging()`, with those sizes: adds the index, the config and the
/// other files, and puts the folder in place.
CheckpointOutput commit_checkpoint(const CheckpointJob& job,
                                   const std::vector<uint64_t>& shard_sizes, OutputFolder& output,
                                   const JobOptions& options = {});

}  // namespace graftwork
