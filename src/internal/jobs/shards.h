#pragma once

#include "graftwork/jobs/run.h"
#include "internal/base/output_folder.h"

// The steps of `run_job`: one for each shard, which are independent, and the commit.
namespace graftwork {

struct OutputShard {
  std::string name;
  std::optional<TextMap> metadata;
  std::vector<std::string> tensor_names;
};

/// The files that a job writes.
struct ShardLayout {
  std::vector<OutputShard> shards;
  std::optional<Checkpoint::Index> index;
};

/// The input's shards, less those that have become empty, unless there is a largest size.
ShardLayout lay_out_shards(const Checkpoint& checkpoint, std::optional<uint64_t> max_shard_bytes);

/// Writes the shard as `path`, whole or not at all, and returns its size. `options.check` gets the
/// file.
uint64_t write_shard(const CheckpointJob& job, const OutputShard& shard,
                     const std::filesystem::path& path, const JobOptions& options,
                     const std::string& activity = "writing");

/// As `write_shard`, for every shard, with one task each. Adds to `readings`.
std::vector<uint64_t> write_shards_remotely(const CheckpointJob& job, const ShardLayout& layout,
                                            const std::filesystem::path& folder,
                                            const TaskRunner& run_tasks, Readings& readings);

/// Of the gauges that have been read to their end on this machine.
Readings read_gauges(const CheckpointJob& job);

/// Throws unless the job's folder can be committed as `target`.
void require_usable_target(const CheckpointJob& job, const std::filesystem::path& target);

/// Once each shard is in `output.staging()`, with those sizes: adds the index, the config and the
/// other files, and puts the folder in place.
CheckpointOutput commit_checkpoint(const CheckpointJob& job, const ShardLayout& layout,
                                   const std::vector<uint64_t>& shard_sizes, OutputFolder& output,
                                   const JobOptions& options = {});

}  // namespace graftwork
