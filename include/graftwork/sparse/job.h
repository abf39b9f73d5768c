#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/sparse/dense_view.h"
#include "graftwork/sparse/profile.h"
#include "graftwork/sparse/tasks.h"

// A job on a checkpoint is a plan, one independent step for each shard, and a commit. With a
// `TaskRunner`, the steps run on other machines that share the storage.
namespace graftwork {

/// What becomes of one dense tensor. It is copied unless one of these is set.
struct TensorAction {
  bool skip = false;
  uint64_t prune_stride = 0;
  std::string format;       ///< Compress it so.
  SparsityProfile profile;  ///< For `format`.
};

struct CheckpointPlan {
  std::map<std::string, TensorAction> actions;  ///< By the dense tensor's name.
  std::optional<std::string> config;            ///< The text of the new config.json.
  bool verify = false;  ///< Read the output back and compare it before it is put in place.
};

/// A plan that copies every dense tensor, and the config without its sparsity.
CheckpointPlan copying_plan(const DenseView& input);

/// The lazy tensors that the plan makes of the dense ones.
TensorMap apply_plan(const CheckpointPlan& plan, const TensorMap& dense);

struct CheckpointOutput {
  std::filesystem::path path;
  uint64_t tensor_bytes = 0;
  uint64_t file_bytes = 0;  ///< Of the safetensors files.
  std::vector<std::string> warnings;
};

/// The whole job. A file comes out as a file and a folder as a folder; `output` may be the input.
/// A folder's shards are left to `run_tasks` if there is one.
CheckpointOutput run_plan(const DenseView& input, const CheckpointPlan& plan,
                          const std::filesystem::path& output, const Execution& execution = {},
                          const TaskRunner& run_tasks = {});

}  // namespace graftwork
