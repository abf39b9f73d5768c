#include "graftwork/jobs/job.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <utility>

namespace graftwork {
namespace {

void replace_inputs(TensorEdit& edit, TensorMap& tensors) {
  TensorMap inputs;
  for (const std::string& name : edit.inputs) {
    if (!inputs.insert(tensors.extract(name)).inserted) {
      throw Error(ErrorCode::NotFound, "is in the plan, but not in the checkpoint", {},
                  describe("tensor", name));
    }
  }
  edit.outputs.clear();
  TensorMap results =
      edit.transform != nullptr ? edit.transform->apply(inputs, edit.settings) : edit.results;
  for (auto& [name, tensor] : results) {
    if (auto gauge = std::dynamic_pointer_cast<const Gauge>(tensor.source())) {
      edit.gauge = std::move(gauge);
    }
    if (!tensors.emplace(name, std::move(tensor)).second) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("exists already, so '{}' cannot make it",
                              edit.transform != nullptr ? edit.transform->name : "calibration"),
                  {}, describe("tensor", name));
    }
    edit.outputs.push_back(name);
  }
}

}  // namespace

CheckpointJob apply_plan(CheckpointJob job, const CheckpointPlan& plan) {
  Checkpoint& checkpoint = job.checkpoint;
  std::map<std::string, Checkpoint::Shard*> shard_of;  // Tensors in memory have none.
  for (Checkpoint::Shard& shard : checkpoint.shards) {
    for (std::string& name : std::exchange(shard.tensor_names, {})) {
      shard_of.emplace(std::move(name), &shard);
    }
  }
  for (TensorEdit edit : plan.edits) {
    Checkpoint::Shard* const shard = shard_of[edit.inputs.at(0)];
    try {
      replace_inputs(edit, checkpoint.tensors);
    } catch (const Error& error) {
      throw error.located(shard != nullptr ? shard->file->path() : checkpoint.path);
    }
    const std::set<std::string> old_names(edit.inputs.begin(), edit.inputs.end());
    for (const std::string& name : edit.outputs) {
      shard_of[name] = old_names.contains(name) ? shard_of[name] : shard;
    }
    job.edits.push_back(std::move(edit));
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (Checkpoint::Shard* const shard = shard_of[name]) {
      shard->tensor_names.push_back(name);
    }
  }
  if (plan.config) {
    checkpoint.config = plan.config;
  }
  return job;
}

}  // namespace graftwork
