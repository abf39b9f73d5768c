#include "graftwork/jobs/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "internal/formats/safetensors/file.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/jobs/shards.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

/// A file whose tensors are renamed would no longer fit the config and the index beside it.
void require_standalone_file(const CheckpointJob& job, const fs::path& output) {
  const bool renames = std::ranges::any_of(
      job.edits, [](const TensorEdit& edit) { return edit.outputs != edit.inputs; });
  const fs::path folder = folder_of(output);
  const FileSet members = checkpoint_files_in(folder, std::string(kUsualFileName));
  std::error_code ignored;
  const bool is_shard = members.size() > 1 && members.contains(output.filename());
  const bool is_loaded_by_name =
      has_usual_stem(output.filename().string()) && fs::exists(folder / kConfigName, ignored);
  if (renames && (is_shard || is_loaded_by_name)) {
    throw Error(ErrorCode::InvalidArgument,
                "is part of a checkpoint whose config and index would no longer fit it; give the "
                "folders as input and output",
                output);
  }
}

}  // namespace

uint64_t write_shard(const CheckpointJob& job, const OutputShard& shard, const fs::path& path,
                     const JobOptions& options, const std::string& activity) {
  Safetensors content = {.metadata = shard.metadata};
  for (const std::string& name : shard.tensor_names) {
    content.tensors.emplace(name, job.checkpoint.tensors.at(name));
  }
  const SourcePtr bytes = safetensors_source(content);
  ProgressMeter meter(options.execution, activity, bytes->size());
  OutputFile file(path);
  try {
    copy_to_file(*bytes, file, options.execution, meter);
  } catch (const Error& error) {
    throw error.located(job.checkpoint.path);
  }
  if (options.check) {
    options.check(file.staged_path());
  }
  for (const Checkpoint::Shard& input : job.checkpoint.shards) {
    input.file->verify_unchanged();
  }
  file.commit();
  return bytes->size();
}

Readings read_gauges(const CheckpointJob& job) {
  Readings readings;
  for (const TensorEdit& edit : job.edits) {
    if (auto numbers = edit.gauge ? edit.gauge->reading() : std::vector<double>();
        !numbers.empty()) {
      readings.emplace(edit.key(), std::move(numbers));
    }
  }
  return readings;
}

CheckpointOutput run_job(const CheckpointJob& job, const fs::path& output,
                         const JobOptions& options) {
  const Checkpoint& checkpoint = job.checkpoint;
  if (options.max_shard_bytes && !checkpoint.is_folder) {
    throw Error(ErrorCode::InvalidArgument, "is one file; name its folder to cut it into shards",
                checkpoint.path);
  }
  const ShardLayout layout = lay_out_shards(checkpoint, options.max_shard_bytes);
  const auto activity = [&](size_t shard) {
    return fmt::format("writing {}/{}", shard + 1, layout.shards.size());
  };
  if (!checkpoint.is_folder) {
    require_standalone_file(job, output);
    const uint64_t size = write_shard(job, layout.shards.front(), output, options, activity(0));
    return {output, total_bytes(checkpoint.tensors), size, job.warnings, read_gauges(job)};
  }
  require_usable_target(job, output);  // If that fails, fail before the long work.
  OutputFolder folder(output);
  std::vector<uint64_t> sizes;
  Readings readings;
  if (options.run_tasks) {
    sizes = write_shards_remotely(job, layout, folder.staging(), options.run_tasks, readings);
  }
  for (size_t index = sizes.size(); index < layout.shards.size(); ++index) {
    const OutputShard& shard = layout.shards[index];
    sizes.push_back(write_shard(job, shard, folder.staging() / shard.name,
                                {.execution = options.execution}, activity(index)));
  }
  CheckpointOutput report = commit_checkpoint(job, layout, sizes, folder, options);
  report.path = output;
  report.readings = read_gauges(job);
  report.readings.merge(readings);
  return report;
}

}  // namespace graftwork
