#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "graftwork/jobs/job.h"
#include "graftwork/jobs/tasks.h"

namespace graftwork {

struct JobOptions {
  Execution execution;
  TaskRunner run_tasks;  ///< To write a folder's shards on other machines.

  /// Gets the finished file or folder before it is put in place. Throwing leaves no output.
  std::function<void(const std::filesystem::path& staged)> check;

  /// Cuts a folder into new shards with at most so many bytes of tensors. A larger module gets a
  /// shard to itself.
  std::optional<uint64_t> max_shard_bytes;
};

struct CheckpointOutput {
  std::filesystem::path path;
  uint64_t tensor_bytes = 0;
  uint64_t file_bytes = 0;  ///< Of the safetensors files.
  std::vector<std::string> warnings;
  Readings readings;  ///< Of the edits' gauges.
  uint64_t shards = 1;
};

/// Streams the job's result into each shard, and commits them together. A file comes out as a file
/// and a folder as a folder; `output` may be the input.
CheckpointOutput run_job(const CheckpointJob& job, const std::filesystem::path& output,
                         const JobOptions& options = {});

inline CheckpointOutput run_plan(const CheckpointJob& input, const CheckpointPlan& plan,
                                 const std::filesystem::path& output,
                                 const JobOptions& options = {}) {
  return run_job(apply_plan(input, plan), output, options);
}

}  // namespace graftwork
